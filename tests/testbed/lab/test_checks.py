from collections import defaultdict

import pytest

from testbed.lab.checks import judge_host
from testbed.lab.inventory import Host

# Made up, after the documentation of Raspberry Pi OS.
PI = {
    "machine": "aarch64",
    "kernel": "6.6.51+rpt-rpi-v8",
    "systemd": "systemd 252",
    "cgroups": "cgroup2fs",
    "controllers": "cpuset cpu io memory pids",
    "modules": "overlay sch_htb",
    "filesystem": "ext2/ext3",
    "free_kb": "976563 20000000",
    "ahead": "-1700000000",
}


def failures(change, runtime="systemd"):
    findings = judge_host(Host("pi", "pi", runtime=runtime), defaultdict(str, PI | change), "ours")
    return {finding.subject: finding.detail for finding in findings if finding.status != "ok"}


@pytest.mark.parametrize("change", [{}, {"kernel": "5.10.0"}, {"modules": "overlay"}, {"lab": "ours"}])
def test_a_host_needs_no_python_qdisc_or_date(change):
    assert failures(change) == {}


@pytest.mark.parametrize(
    ("change", "subject", "remedy"),
    [
        ({"controllers": "cpuset cpu io pids"}, "cgroups", "cgroup_enable=memory"),
        ({"cgroups": "tmpfs", "controllers": "cpu cpuacct pids"}, "cgroups", "cgroup_enable=memory"),
        ({"machine": "armv7l"}, "architecture", "64-bit"),
        ({"kernel": "5.4.0-200-generic"}, "system", "5.10"),
        ({"systemd": ""}, "systemd", "runtime: docker"),
        ({"modules": "sch_htb"}, "overlayfs", "kernel's modules"),
        ({"filesystem": "nfs"}, "overlayfs", "ext4"),
        ({"free_kb": "976562 20000000"}, "disk", "Free 1 GB"),
        ({"lab": "theirs"}, "lab", "testbed lab remove"),
    ],
)
def test_each_failure_has_its_remedy(change, subject, remedy):
    found = failures(change)
    assert list(found) == [subject]
    assert remedy in found[subject]


def test_a_docker_host_needs_compose_and_no_systemd():
    assert failures({"systemd": "", "compose": "2.29"}, "docker") == {}
    assert list(failures({}, "docker")) == ["docker"]
