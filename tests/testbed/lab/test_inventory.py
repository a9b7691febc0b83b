import re

import pytest

from testbed.lab.inventory import Host, check_hosts, read_inventory
from testbed.lab.ssh import ssh_command
from workloads.errors import InputError
from workloads.model import Node

SHELF = """\
address: 192.0.2.10
user: pi
key: keys/my key
hosts:
  - pi-1
  - {name: pi-2, address: 192.0.2.22, labels: [camera, 5], port: 2222}
  - {name: nuc, user: root, key: null, labels: "gpu, x86", runtime: docker}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "My Shelf.yaml").write_text(text)
        return read_inventory(tmp_path / "My Shelf.yaml")

    return read


def test_hosts_take_what_they_do_not_set_from_the_lab(read, tmp_path):
    lab, key = read(SHELF), tmp_path / "keys/my key"
    assert (lab.project, lab.private) == ("edge-testbed-lab-my-shelf", tmp_path / "My Shelf.private")
    assert lab.hosts == (
        Host("pi-1", "pi-1", user="pi", key=key),
        Host("pi-2", "192.0.2.22", ("camera", "5"), "pi", 2222, key),
        Host("nuc", "nuc", ("gpu", "x86"), "root", runtime="docker"),
    )


def test_ssh_verifies_the_host_and_takes_the_address_as_an_address(read):
    command = ssh_command(read(SHELF).hosts[1])
    assert {"-oStrictHostKeyChecking=yes", "-oBatchMode=yes", "-oPort=2222", "-oUser=pi"} <= set(command)
    assert command[-2:] == ["--", "192.0.2.22"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("192.0.2.10", "127.0.0.1", "line 1: address: "),
        ("192.0.2.10", "0.0.0.0", "give the IPv4 address at which the hosts reach this machine"),
        ("192.0.2.10", "laptop.local", "give the IPv4 address"),
        ("user: pi", "usr: pi", 'line 2: usr: unknown key (closest: "user")'),
        ("user: pi", "user: $(id)", "line 2: user: "),
        ("user: pi", "format: 2", "line 2: format: "),
        ("user: pi", "registry_port: 8883", "the broker has this port already"),
        ("my key", "100%d", "line 3: key: ssh would interpret the '%'"),
        ("- pi-1", "- pi/#", "line 5: hosts.0.name: "),
        ("- pi-1", "- PI-2", '2 hosts are called "pi-2"'),
        ("- pi-1", "- {name: x, address: nuc}", '2 hosts are at "nuc"'),
        ("192.0.2.22", "-oProxyCommand=id", "line 6: hosts.1.address: "),
        ("192.0.2.22", "pi@192.0.2.22", "`user` and `port` have keys of their own"),
        ("192.0.2.22", "'192.0.2.22:22'", "`user` and `port` have keys of their own"),
        ("camera", '"a\\nLD_PRELOAD=x"', "line 6: hosts.1.labels.0: "),
        ("2222", "70000", "line 6: hosts.1.port: "),
        ("docker", "podman", "'systemd' or 'docker'"),
    ],
)
def test_bad_input_is_named_with_its_line(read, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(SHELF.replace(old, new))


def test_choosing_hosts(read):
    assert [host.name for host in read(SHELF).select(["nuc", "pi-1"])] == ["pi-1", "nuc"]
    with pytest.raises(InputError, match='closest: "nuc"'):
        read(SHELF).select(["nuk"])


def test_a_scenario_that_no_host_suits_is_refused_before_anything_starts(read):
    nodes = [Node("n", 1, 1, 1, 1, labels=("gpu",))]
    check_hosts(nodes, read(SHELF))
    with pytest.raises(InputError, match=r'My Shelf\.yaml cannot hold this scenario: node "n"'):
        check_hosts(nodes, read(SHELF.replace("gpu, ", "")))
    with pytest.raises(InputError, match="--lab INVENTORY"):
        check_hosts(nodes, None)
