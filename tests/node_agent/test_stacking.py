"""Layers, unpacked apart and stacked by overlayfs, against `umoci unpack`, which applies them in turn."""

import os
import random
import stat
from collections import defaultdict
from tarfile import DIRTYPE, FIFOTYPE, LNKTYPE, SYMTYPE

import pytest

from node_agent.stacking import prepare_stack
from node_agent.unpack import Limits, unpack
from tests.registry.conftest import needs_root
from tests.registry.rig import archive, entry, run

pytestmark = needs_root


@pytest.fixture(autouse=True)
def tools(need_tools):
    need_tools("umoci", "mount")


def tree(root):
    found, links = {}, defaultdict(list)
    for path in sorted(root.rglob("*")):
        name, status = str(path.relative_to(root)), path.lstat()
        xattrs = {key: os.getxattr(path, key) for key in os.listxattr(path, follow_symlinks=False)}
        found[name] = [stat.filemode(status.st_mode), status.st_uid, status.st_gid, xattrs]
        if stat.S_ISLNK(status.st_mode):
            found[name].append(os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            links[status.st_ino].append(name)
            found[name] += [path.read_bytes(), status.st_mtime, links[status.st_ino]]
    return found


def through_overlayfs(directory, layers):
    paths = {content: directory / str(number) for number, content in enumerate(layers)}
    for content, path in reversed(paths.items()):
        unpack(iter([content]), path, Limits())
    upper, work, root = (directory / name for name in ("upper", "work", "root"))
    for path in (upper, work, root):
        path.mkdir()
    lowers = ":".join(map(str, prepare_stack([paths[content] for content in layers], upper)))
    run(f"mount -t overlay overlay -o lowerdir={lowers},upperdir={upper},workdir={work} {root}")
    try:
        return tree(root)
    finally:
        run(f"umount --lazy {root}")


def through_umoci(directory, layers):
    image = f"--image {directory}/image:test"
    run(f"umoci init --layout {directory}/image")
    run(f"umoci new {image}")
    for content in layers:
        (directory / "layer.tar").write_bytes(content)
        run(f"umoci raw add-layer {image} {directory}/layer.tar")
    run(f"umoci raw unpack {image} {directory}/rootfs")
    return tree(directory / "rootfs")


def stacked(directory, *layers):
    contents = [archive(*entries) for entries in layers]
    ours = through_overlayfs(directory, contents)
    assert ours == through_umoci(directory, contents)
    return ours


def folder(name, mode=0o755, **fields):
    return entry(name, kind=DIRTYPE, mode=mode, **fields)


def test_a_deletion_holds_though_its_layer_is_unpacked_first(tmp_path):
    assert list(stacked(tmp_path, [entry("gone"), entry("kept")], [entry(".wh.gone")])) == ["kept"]


def test_an_opaque_marker_spares_what_came_before_it_in_its_own_layer(tmp_path):
    upper = [folder("d"), entry("d/new"), entry("d/.wh..wh..opq")]
    assert list(stacked(tmp_path, [folder("d"), entry("d/old")], upper)) == ["d", "d/new"]


def test_an_opaque_marker_at_the_root(tmp_path):
    assert list(stacked(tmp_path, [entry("old")], [entry(".wh..wh..opq"), entry("new")])) == ["new"]


def test_a_whiteout_with_nothing_below_it_is_not_listed(tmp_path):
    assert list(stacked(tmp_path, [folder("d"), entry("d/.wh.never")])) == ["d"]


def test_an_implied_directory_keeps_the_lower_mode_and_owner(tmp_path):
    lower = [folder("tmp", 0o1777), folder("home", 0o711), folder("home/pi", 0o700, uid=7, gid=8)]
    found = stacked(tmp_path, lower, [entry("tmp/x"), entry("home/pi/y")])
    assert found["tmp"][0] == "drwxrwxrwt"
    assert found["home/pi"][:3] == ["drwx------", 7, 8]


def test_a_repeated_layer_is_on_top(tmp_path):
    first = [entry("file", b"A")]
    assert stacked(tmp_path, first, [entry("file", b"B")], first)["file"][4] == b"A"


def symlink(name, target):
    return entry(name, kind=SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, kind=LNKTYPE, linkname=target)


@pytest.mark.parametrize("target", ["usr/lib", "/usr/lib", "../../usr/./lib/", "alias"])
def test_an_implied_directory_follows_a_lower_symbolic_link(tmp_path, target):
    lower = [folder("usr"), folder("usr/lib", 0o751, uid=7), entry("usr/lib/old"), entry("usr/lib/gone")]
    lower += [symlink("lib", target), symlink("alias", "usr/lib")]
    upper = [entry("lib/x", b"x"), entry("lib/.wh.gone"), folder("lib/d", 0o700), entry("lib/d/y")]
    found = stacked(tmp_path, lower, upper, [entry("lib/d/z"), entry("usr/lib/w")])
    assert found["lib"][-1] == target
    inside = [name.removeprefix("usr/lib/") for name in found if name.startswith("usr/lib/")]
    assert inside == ["d", "d/y", "d/z", "old", "w", "x"]


def test_a_stated_directory_replaces_a_lower_symbolic_link(tmp_path):
    lower = [folder("usr"), symlink("lib", "usr"), symlink("bin", "usr")]
    found = stacked(tmp_path, lower, [folder("lib"), entry("lib/x"), entry("bin/y")])
    assert list(found) == ["bin", "lib", "lib/x", "usr", "usr/y"]


def test_a_lower_symbolic_link_never_leads_out_of_the_image(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    found = stacked(tmp_path, [symlink("out", str(outside))], [entry("out/x")])
    assert f"{outside}/x"[1:] in found
    assert os.listdir(outside) == []


def test_a_hard_link_to_a_lower_file_outlives_its_deletion(tmp_path):
    lower = [folder("usr", 0o711), entry("usr/a", b"A", mode=0o4755, uid=7), symlink("bin", "usr")]
    links = [hard_link("b", "bin/a"), hard_link("c", "b")]
    found = stacked(tmp_path, lower, links, [hard_link("d", "c")], [entry("usr/.wh.a")])
    assert found["d"] == ["-rwsr-xr-x", 7, 0, {}, b"A", 0, ["b", "c", "d"]]


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        (entry("other"), hard_link("b", "a"), "/b in the image is a hard link to /a, which is no file"),
        (folder("a"), hard_link("b", "a"), "which is no file"),
        (symlink("a", "a"), entry("a/x"), "loop of symbolic links"),
    ],
)
def test_what_cannot_be_stacked_is_named(tmp_path, lower, upper, message):
    with pytest.raises(OSError, match=message):
        through_overlayfs(tmp_path, [archive(lower), archive(upper)])


def random_layer(draw, kinds):
    """Entries in the order of a walk. `kinds` tracks which paths may be left implied: never a lower file."""
    entries, files = [], []

    def forget(prefix):
        for path in [path for path in kinds if f"{path}/".startswith(prefix)]:
            del kinds[path]

    def fill(prefix, depth):
        for name in draw.sample(["a", "b", "é c", "d" * 120], draw.randint(1, 4)):
            path = prefix + name
            fields = {"uid": draw.choice([0, 7]), "gid": draw.choice([0, 8]), "mtime": draw.randrange(10**9)}
            xattrs = draw.choice([{}, {"SCHILY.xattr.user.note": str(draw.random())}])
            kind = draw.choice(["file", "symlink", "link", "fifo", "whiteout"] + ["folder"] * (8 - 4 * depth))
            if kind == "folder":
                if kinds.get(path, "folder") != "folder" or draw.random() < 0.6:
                    entries.append(
                        folder(path, draw.choice([0o755, 0o700, 0o1777]), pax_headers=xattrs, **fields)
                    )
                if draw.random() < 0.2:
                    entries.append(entry(f"{path}/.wh..wh..opq"))
                    forget(f"{path}/")
                kinds[path] = "folder"
                entries.append(entry(f"{path}/witness"))
                fill(f"{path}/", depth + 1)
                continue
            forget(f"{path}/")
            kinds[path] = kind
            if kind == "whiteout":
                entries.append(entry(f"{prefix}.wh.{name}"))
            elif kind == "symlink":
                entries.append(
                    entry(path, kind=SYMTYPE, linkname=draw.choice(["/none", "../none"]), **fields)
                )
            elif kind == "fifo":
                entries.append(entry(path, kind=FIFOTYPE, **fields))
            elif kind == "link" and files:
                entries.append(entry(path, kind=LNKTYPE, linkname=draw.choice(files)))
            else:
                content, mode = draw.randbytes(draw.randrange(2000)), draw.choice([0o644, 0o4755, 0])
                entries.append(entry(path, content, mode=mode, pax_headers=xattrs, **fields))
                files.append(path)

    fill("", 0)
    return entries


@pytest.mark.parametrize("seed", range(40))
def test_random_stacks(tmp_path, seed):
    draw, kinds = random.Random(seed), {}
    stacked(tmp_path, *(random_layer(draw, kinds) for _ in range(draw.randint(2, 6))))
