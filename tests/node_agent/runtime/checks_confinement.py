"""What a task may not do."""

import socket
import tarfile

from node_agent.runtime import Hold

DOCKERS_CAPABILITIES = 0xA80425FB


async def refusal(node, script, layers=(), **options):
    result = await node.command(["sh", "-c", script], layers, **options)
    assert (result.status, result.code != 125) == ("failed", True)
    return result.output


async def check_privileges(node):
    for user, effective in (("", True), ("1000", False)):
        lines = (await node.shell("cat /proc/1/status", user=user)).splitlines()
        status = dict(line.split(":\t", 1) for line in lines)
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert int(status["CapBnd"], 16) & ~DOCKERS_CAPABILITIES == 0
        assert bool(int(status["CapEff"], 16)) == effective


async def check_seccomp_refuses_namespaces_and_mounts(node):
    # Without the filter, anyone may make a user namespace.
    assert "not implemented" in await refusal(node, "unshare -U true")
    assert "not implemented" in await refusal(node, "mount -t tmpfs none /tmp")


async def check_kernel_files_are_masked_or_read_only(node):
    assert await node.shell("cat /proc/timer_list /proc/interrupts; ls /sys/firmware") == ""
    assert "Read-only" in await refusal(node, "echo other >/proc/sys/kernel/hostname")
    assert "Read-only" in await refusal(node, "touch /dev/busybox")
    assert "Read-only" in await refusal(node, "touch /dev/applets/new")


async def check_no_devices_from_layers_or_mknod(node):
    layer = node.layer({"zero": {"type": tarfile.CHRTYPE, "devmajor": 1, "devminor": 5, "mode": 0o666}})
    await refusal(node, "head -c1 /zero", [layer])
    assert "not permitted" in await refusal(node, "mknod /dev/zero2 c 1 5")


async def check_process_limit(node):
    # Each process needs a few dozen kilobytes. Without the limit this would end with code 0.
    script = "i=0; while [ $((i += 1)) -le 2100 ]; do read -r _ <&2 & done"
    assert "can't fork" in await refusal(node, script)


async def check_sees_nothing_of_the_node(node):
    await node.start(Hold(600))
    assert await node.shell("echo /proc/[0-9]*; ls /proc/1/fd; hostname") == "/proc/1\n0\n1\n2\ntask\n"


async def check_network_only_on_request(node):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"telnet 127.0.0.1 {server.getsockname()[1]} 2>&1 || :"
        assert "refused" in await node.shell(script)
        assert "Connected" in await node.shell(script, network=True)
    assert await node.shell("ip -o -4 address | cut -d' ' -f2") == "lo\n"
