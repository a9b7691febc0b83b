"""An arm64 Debian machine under qemu's system emulation: its own kernel, cgroup v2, systemd and SSH."""

import hashlib
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.testbed.lab.rig import run
from tests.vm.machine import CACHE

TOOLS = ("cpio", "depmod", "mke2fs", "mmdebstrap", "qemu-system-aarch64")
PACKAGES = ["?essential", "busybox-static", "kmod", "linux-image-cloud-arm64", "openssh-server", "systemd"]
INIT = """#!/busybox sh
/busybox mkdir -p /dev /new && /busybox mount -t devtmpfs dev /dev
for module in /*.ko; do /busybox insmod $module; done
until /busybox mount -t ext4 /dev/vda /new; do /busybox sleep 1; done
exec /busybox switch_root /new /lib/systemd/systemd
"""
SERVICE = """[Service]
ExecStartPre=/bin/busybox ip address add {address}/24 dev eth0
ExecStartPre=/bin/busybox ip link set eth0 up
ExecStart=/usr/sbin/sshd -D
RuntimeDirectory=sshd
"""


def unpacked_root():
    """Debian's packages, only unpacked: their set-up scripts could not run here."""
    root = CACHE / f"arm64-{hashlib.sha256(repr(PACKAGES).encode()).hexdigest()[:12]}"
    if not root.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            options = ["--quiet", "--variant=extract", "--architectures=arm64"]
            run("mmdebstrap", *options, *(f"--include={p}" for p in PACKAGES), "bookworm", f"{work}/root")
            run("depmod", "--basedir", f"{work}/root", next(Path(work).glob("root/lib/modules/*")).name)
            Path(work, "root").rename(root)
    return root


def make_initrd(root, folder):
    tree = folder / "initrd-tree"
    tree.mkdir()
    version = next(root.glob("lib/modules/*")).name
    wanted = ["virtio_pci", "virtio_blk", "virtio_net", "virtio_rng", "crc32c_generic", "ext4"]
    steps = run("modprobe", "--show-depends", "--all", "--dirname", root, "--set-version", version, *wanted)
    modules = dict.fromkeys(line.split()[1] for line in steps.splitlines() if line.startswith("insmod"))
    for number, module in enumerate(modules):
        shutil.copy(module, tree / f"{number:02}.ko")
    shutil.copy(root / "bin/busybox", tree)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    names = "\n".join(path.name for path in tree.iterdir())
    run("cpio", "--create", "--format=newc", "--directory", tree, "--file", folder / "initrd", given=names)


def make_disk(root, folder, shelf, address):
    tree = folder / "tree"
    run("cp", "--archive", root, tree)
    files = {
        "etc/passwd": "root:*:0:0::/root:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n",
        "etc/group": "root:x:0:\n",
        "etc/machine-id": "",
        "etc/ssh/sshd_config": "HostKey /etc/ssh/host\nAuthorizedKeysFile /etc/ssh/user.pub\n",
        "etc/systemd/system/door.service": SERVICE.format(address=address),
    }
    for name, text in files.items():
        (tree / name).write_text(text)
    for key in ("host", "user.pub"):
        shutil.copy(shelf.folder / key, tree / "etc/ssh")
    run("mke2fs", "-q", "-t", "ext4", "-d", tree, folder / "disk", "4G")
    shutil.rmtree(tree)


@contextmanager
def arm_host(shelf, name):
    """A machine of the size of a Raspberry Pi 3, switched on."""
    root, folder, tap = unpacked_root(), shelf.folder / name, f"{shelf.bridge}-tap"
    folder.mkdir()
    shelf.hosts[name] = shelf.next_address()
    make_initrd(root, folder)
    make_disk(root, folder, shelf, shelf.hosts[name])
    kernel = "console=ttyAMA0 quiet net.ifnames=0 systemd.getty_auto=0 systemd.wants=door.service"
    command = [
        *("qemu-system-aarch64", "-accel", "tcg", "-M", "virt", "-cpu", "cortex-a72", "-smp", "2"),
        *("-m", "1024", "-nodefaults", "-display", "none", "-serial", f"file:{folder / 'console'}"),
        *("-kernel", next(root.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd", "-append", kernel),
        *("-drive", f"file={folder / 'disk'},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
        *("-netdev", f"tap,id=lan,ifname={tap},script=no,downscript=no"),
        *("-device", "virtio-net-pci,netdev=lan,romfile="),
    ]
    run("ip", "tuntap", "add", tap, "mode", "tap")
    try:
        run("ip", "link", "set", tap, "master", shelf.bridge, "up")
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as machine:
            try:
                yield
            finally:
                machine.kill()
    finally:
        run("ip", "link", "delete", tap)
        (folder / "disk").unlink()
