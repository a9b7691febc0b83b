"""Latency, jitter and loss on Debian's kernel. Emulation only adds delay, so times have lower bounds."""

import json

import pytest

pytestmark = [pytest.mark.vm, pytest.mark.engine]


@pytest.fixture(scope="module")
def seen(vm, node_image):
    return json.loads(
        vm.run(f"""
            docker run --rm --network none --cap-add SYS_ADMIN --cap-add NET_ADMIN \\
                --security-opt apparmor=unconfined --volume /checkout/tests:/opt/testbed/tests:ro \\
                {node_image} python -m tests.vm.impaired_link
        """)
    )


def test_latency_delays_every_packet(seen):
    assert seen["supported"]
    assert min(seen["latency"]) >= 0.199


def test_jitter_varies_the_delay_but_keeps_the_order(seen):
    assert "delay 200ms 150ms" in " ".join(seen["jitter qdisc"].split())
    assert min(seen["jitter"]) >= 0.049
    assert seen["lossless"] == list(range(500))


def test_loss_drops_its_share(seen):
    # 350 are expected, with a standard deviation of 10.
    assert 280 < len(seen["lossy"]) < 420


def test_a_pull_survives_all_three_and_nothing_is_left(seen):
    assert seen["pulled"] >= 300_000
    assert "netem" not in seen["left"]
    assert "htb" not in seen["left"]
