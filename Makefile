# Each target installs what it needs on Debian or Ubuntu, and says so.
.PHONY: demo test engine stop

# Run the demo on real containers. The stack stays up for further runs.
demo:
	@bash scripts/demo.sh

# Lint, check types and run every test. ARGS goes to pytest.
test:
	@bash scripts/test.sh $(ARGS)

# Only the set-up: a Docker engine, Compose and a base image.
engine:
	@bash -euo pipefail -c '. scripts/install.sh; . scripts/engine.sh; need_docker; print_settings'

# Stop the engine that `make demo` or `make engine` started, if they started one.
stop:
	@bash -euo pipefail -c '. scripts/install.sh; . scripts/engine.sh; stop_private_engine'
