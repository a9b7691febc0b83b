import pytest

from node_agent.mqtt import protected_url
from workloads.errors import PlatformError

DOCKER, ROUTER = "127.0.0.11", "192.0.2.1"


@pytest.mark.parametrize(
    ("url", "nameserver", "allowed"),
    [
        ("mqtts://192.0.2.7:8883", ROUTER, True),
        ("https://192.0.2.7", ROUTER, True),
        ("mqtt://127.0.0.1:1883", ROUTER, True),
        ("http://[::1]:5000", ROUTER, True),
        ("http://localhost:5000", ROUTER, True),
        ("mqtt://broker:1883", DOCKER, True),
        ("http://registry:5000", DOCKER, True),
        ("mqtt://broker:1883", ROUTER, False),
        ("mqtt://192.0.2.7:1883", DOCKER, False),
        ("http://registry.example:5000", DOCKER, False),
        ("http://127.0.0.1.example", ROUTER, False),
        ("192.0.2.7:1883", ROUTER, False),
    ],
)
def test_no_password_crosses_a_network_in_the_clear(monkeypatch, tmp_path, url, nameserver, allowed):
    monkeypatch.setenv("SERVER", url)
    (resolver := tmp_path / "resolv.conf").write_text(f"nameserver {nameserver}\n")
    if allowed:
        assert protected_url("SERVER", resolver) == url
    else:
        with pytest.raises(PlatformError, match=r"SERVER=.* has no TLS"):
            protected_url("SERVER", resolver)
