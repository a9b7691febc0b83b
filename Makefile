# Each target installs what it needs on Debian or Ubuntu, and says so.
.PHONY: demo test test-lab engine stop

# Run the demo on real containers. The stack stays up for further runs.
demo:
	@bash scripts/demo.sh

# Lint, check types and run every test. ARGS goes to pytest.
test:
	@bash scripts/test.sh $(ARGS)

# The lab's slow tests: an arm64 machine under qemu, and a host with Docker.
test-lab:
	@MORE_PACKAGES="cpio kmod qemu-system-arm" bash scripts/test.sh -m slow $(ARGS)

# Only the set-up: a Docker engine, Compose and a base image.
engine:
	@bash -euo pipefail -c '. scripts/install.sh; . scripts/engine.sh; need_docker; print_settings'

# Stop the engine that `make demo` or `make engine` started, if they started one.
stop:
	@bash -euo pipefail -c '. scripts/install.sh; . scripts/engine.sh; stop_private_engine'
