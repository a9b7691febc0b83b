"""A Debian machine under qemu's software emulation: cgroup v2, systemd, AppArmor, netem and Docker.

It has no network. Test behaviour in it, never timing.
"""

import fcntl
import hashlib
import itertools
import os
import select
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

TOOLS = ("docker", "mmdebstrap", "mke2fs", "qemu-system-x86_64")
CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "edge-testbed" / "vm"

PACKAGES = [
    *("linux-image-amd64", "tiny-initramfs", "systemd-sysv", "dbus", "kmod", "iproute2"),
    *("docker.io", "apparmor"),
    *("python3", "crun", "busybox-static"),  # for an agent on the bare host
]
UNUSED = [
    *(f"/usr/share/{name}/*" for name in ("doc", "man", "locale")),
    *(
        f"/lib/modules/*/kernel/{name}/*"
        for name in ("sound", "drivers/gpu", "drivers/media", "drivers/scsi")
    ),
    *(f"/lib/modules/*/kernel/drivers/{name}/*" for name in ("net/wireless", "net/ethernet", "infiniband")),
]

# The machine takes the names of scripts on its second serial port, and answers with their exit codes.
FILES = {
    "usr/local/bin/obey": """
modprobe -a 9pnet_virtio 9p
for name in share checkout; do
    mkdir -p /$name && mount -t 9p -o trans=virtio,msize=512000 $name /$name
done
mount /dev/vdb /var/lib/docker && systemctl start docker
exec </dev/ttyS1 >/dev/ttyS1
stty raw -echo
echo 0
while read -r name; do
    bash -euo pipefail /share/$name.sh </dev/null >/share/$name.out 2>/share/$name.err
    echo $?
done
""",
    "etc/systemd/system/obey.service": "[Service]\nExecStart=/bin/sh /usr/local/bin/obey\n",
    "etc/systemd/system/tests.target": "[Unit]\nWants=basic.target dbus.service obey.service\n",
    "etc/fstab": "/dev/vda / ext4 rw 0 0\n",
}

# The engine runs in namespaces that end with this script, and sees the kernel's settings read-only.
LOAD = """
mount --bind "$1" "$1" && cd "$1"
mount --bind "$2" var/lib/docker
mount --rbind /dev dev
mount -t proc proc proc && mount --bind -o ro proc/sys proc/sys
for place in run tmp sys etc/docker; do mount -t tmpfs tmpfs $place; done
mkdir -p sys/fs/cgroup && mount -t cgroup2 -o ro cgroup2 sys/fs/cgroup
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot . sh -ec '
    dockerd --storage-driver overlay2 --bridge none --iptables=false --ip-forward=false >/tmp/log 2>&1 &
    until docker version >/dev/null 2>&1; do kill -0 $! || { cat /tmp/log; exit 1; }; sleep 0.2; done
    docker load --quiet
    kill $! && wait'
"""


def built_root():
    """The directory holding the `root` tree and its `disk`, built once for each recipe."""
    recipe = hashlib.sha256(repr((PACKAGES, UNUSED, FILES)).encode()).hexdigest()[:12]
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / recipe).exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                _build(Path(work) / "built")
                (Path(work) / "built").rename(CACHE / recipe)
    return CACHE / recipe


def _build(built):
    root = built / "root"
    built.mkdir()
    initrd = "mktirfs -o /boot/small -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4"
    subprocess.run(
        [
            *("mmdebstrap", "--quiet", "--variant=essential", "--architectures=amd64"),
            f"--include={','.join(PACKAGES)}",
            "--dpkgopt=force-unsafe-io",
            *(f"--dpkgopt=path-exclude={pattern}" for pattern in UNUSED),
            f'--customize-hook=chroot "$1" {initrd} $(ls "$1/lib/modules")',
            *("bookworm", root),
        ],
        check=True,
    )
    for name, text in FILES.items():
        (root / name).write_text(text)
    for place in ("var/lib/docker", "etc/docker"):
        (root / place).mkdir(exist_ok=True)
    _make_disk(root, built / "disk")


def _make_disk(tree, disk):
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, disk, "6G"], check=True)


def _make_engine_disk(root, images, disk):
    """Have the machine's own engine load the images here, natively: emulated, 240 MB take 100 s."""
    with tempfile.TemporaryDirectory(dir=CACHE) as data:
        with subprocess.Popen(["docker", "save", *images], stdout=subprocess.PIPE) as saving:
            apart = ["unshare", "--mount", "--cgroup", "--net", "--pid", "--fork", "--kill-child"]
            subprocess.run([*apart, "sh", "-ec", LOAD, "sh", root, data], stdin=saving.stdout, check=True)
        _make_disk(data, disk)


class Machine:
    """`share` is the machine's /share. The checkout is its /checkout, read-only."""

    def __init__(self, process, share):
        self.share = share
        self._process = process
        self._numbers = itertools.count()
        self._answer("booting", 540)

    def run(self, script, timeout=540):
        """Run a bash script as root and return what it printed. A command that fails, fails the test."""
        name = f"script-{next(self._numbers)}"
        (self.share / f"{name}.sh").write_text(script)
        self._process.stdin.write(f"{name}\n".encode())
        code = self._answer(script, timeout)
        output, errors = (
            (self.share / f"{name}.{kind}").read_text(errors="replace") for kind in ("out", "err")
        )
        assert code == 0, f"exit code {code} from:\n{script}\n{output}\n{errors}"
        return output

    def _answer(self, activity, timeout):
        answered = select.select([self._process.stdout], [], [], timeout)[0]
        line = self._process.stdout.readline() if answered else b""
        if not line:
            self._process.kill()  # a late answer would be taken for the next script's
            console = (self.share / "console").read_text(errors="replace")[-3000:]
            raise AssertionError(f"the machine did not answer after: {activity}\n{console}")
        return int(line)


@contextmanager
def boot(share, images):
    """Boot a fresh machine whose engine has these images of this one's. It writes only in `share`."""
    built = built_root()
    _make_engine_disk(built / "root", images, share / "engine")
    arguments = (
        "root=/dev/vda rw console=ttyS0 quiet mitigations=off no_timer_check systemd.unit=tests.target"
    )
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64", "-smp", "2", "-m", "1536"),
        *("-nodefaults", "-display", "none", "-nic", "none", "-no-reboot", "-device", "virtio-rng-pci"),
        *("-kernel", next(built.glob("root/boot/vmlinuz-*")), "-initrd", built / "root/boot/small"),
        *("-append", f"{arguments} panic=-1"),
        *("-drive", f"file={built / 'disk'},format=raw,if=virtio,snapshot=on,cache=unsafe"),
        *("-drive", f"file={share / 'engine'},format=raw,if=virtio,cache=unsafe"),
        *("-virtfs", f"local,path={share},mount_tag=share,security_model=none"),
        *("-virtfs", f"local,path={CHECKOUT},mount_tag=checkout,security_model=none,readonly=on"),
        *("-serial", f"file:{share / 'console'}", "-serial", "stdio"),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Machine(process, share)
        finally:
            process.kill()
            (share / "engine").unlink()
