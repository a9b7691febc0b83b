import json
import stat
import subprocess
from dataclasses import replace

import pytest

from testbed.lab.agents import settings
from testbed.lab.credentials import ensure_credentials
from testbed.lab.inventory import Host, Inventory
from workloads.errors import InputError


@pytest.fixture
def lab(tmp_path):
    return Inventory(tmp_path / "lab.yaml", "lab", "192.0.2.10", 1, 2, (Host("a", "a"), Host("b", "b")))


def test_only_the_owner_can_read_them(lab):
    credentials = ensure_credentials(lab)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (lab.private, lab.private / "credentials.json")]
    assert modes == [0o700, 0o600]
    assert (lab.private / ".gitignore").read_text() == "*\n"
    assert credentials.passwords["a"] not in repr(credentials)


def test_what_still_applies_is_kept(lab):
    first = ensure_credentials(lab)
    assert ensure_credentials(lab) == first
    second = ensure_credentials(replace(lab, hosts=(Host("b", "b"), Host("c", "c"))))
    assert (second.tls, second.passwords["b"]) == (first.tls, first.passwords["b"])
    assert list(second.passwords) == ["b", "c"]
    moved = ensure_credentials(replace(lab, address="192.0.2.11"))
    assert moved.tls.certificate != first.tls.certificate
    assert moved.passwords["a"] != first.passwords["a"]
    assert ensure_credentials(lab, renew=True).passwords["b"] != first.passwords["b"]


@pytest.mark.parametrize(
    ("moment", "address", "valid"),
    [(0, "192.0.2.10", True), (4 * 10**9, "192.0.2.10", True), (10**9, "192.0.2.11", False)],
)
def test_the_certificate_holds_from_1970_and_for_one_address(
    lab, tmp_path, need_tools, moment, address, valid
):
    need_tools("openssl")
    tls = ensure_credentials(lab).tls
    (tmp_path / "authority").write_text(tls.authority)
    command = f"openssl verify -x509_strict -purpose sslserver -attime {moment} -verify_ip {address} -CAfile"
    done = subprocess.run([*command.split(), tmp_path / "authority"], input=tls.certificate.encode())
    assert (done.returncode == 0) == valid


def test_a_host_is_given_no_secret_but_its_own(lab):
    credentials = ensure_credentials(lab)
    given = "".join(settings(lab, credentials, lab.hosts[0], "image").values())
    assert credentials.passwords["a"] in given
    assert credentials.passwords["b"] not in given
    assert "PRIVATE KEY" not in given


@pytest.mark.parametrize(("change", "message"), [({"format": 2}, "later release"), ({"tls": 1}, "--renew")])
def test_a_file_that_cannot_be_used_is_left_alone(lab, change, message):
    ensure_credentials(lab)
    path = lab.private / "credentials.json"
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        ensure_credentials(lab)
    assert path.read_text() == text
