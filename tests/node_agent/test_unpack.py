import gzip
import os
import subprocess
from contextlib import suppress
from tarfile import CHRTYPE, DIRTYPE, LNKTYPE, SYMTYPE

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from node_agent.archive import ArchiveError, LimitError
from node_agent.unpack import Limits, unpack
from registry.synthesis import layer_content
from tests.registry.conftest import needs_root
from tests.registry.rig import archive, entry

pytestmark = needs_root

TWO_FILES = archive(entry("a", b"1" * 600), entry("b", b"2"))


def unpacked(directory, content, **limits):
    pieces = (content[start : start + 777] for start in range(0, len(content), 777))
    unpack(pieces, directory / "layer", Limits(**limits))
    return directory / "layer"


def test_owner_capabilities_and_set_id_bits_all_survive(tmp_path):
    capability = bytes.fromhex("01000002" + "00200000" + "00" * 12)
    headers = {
        "SCHILY.xattr.security.capability": capability.decode(),
        "SCHILY.xattr.user.binary": "\udcff\0",
        "SCHILY.xattr.trusted.overlay.redirect": "/etc",
    }
    file = unpacked(
        tmp_path, archive(entry("ping", mode=0o6750, uid=7, gid=8, mtime=99, pax_headers=headers))
    )
    file /= "ping"
    status = file.stat()
    assert (status.st_uid, status.st_gid, status.st_mode, status.st_mtime) == (7, 8, 0o106750, 99)
    xattrs = {name: os.getxattr(file, name) for name in os.listxattr(file)}
    assert xattrs == {"security.capability": capability, "user.binary": b"\xff\0"}


def test_a_device_is_not_created(tmp_path):
    layer = unpacked(tmp_path, archive(entry("null", kind=CHRTYPE, devmajor=1, devminor=3)))
    assert (layer / "null").lstat().st_rdev == 0


@pytest.mark.parametrize("dialect", ["gnu", "pax"])
def test_sparse_files_and_long_names_from_gnu_tar(tmp_path, dialect):
    source = tmp_path / ("n" * 200)
    with source.open("wb") as file:
        file.seek(1_000_000)
        file.write(b"middle")
        file.truncate(3_000_000)
    content = subprocess.check_output(["tar", "-cS", f"--format={dialect}", "-C", tmp_path, source.name])
    assert (unpacked(tmp_path, content) / source.name).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("length", [2049, 2560])
def test_an_archive_may_lack_its_padding_and_end_marker(tmp_path, length):
    assert (unpacked(tmp_path, TWO_FILES[:length]) / "b").read_bytes() == b"2"


def test_a_blob_may_arrive_a_byte_at_a_time(tmp_path):
    unpack((bytes([byte]) for byte in b"".join(layer_content("a", 1050))), tmp_path / "layer", Limits())
    assert len(os.listdir(tmp_path / "layer")) == 1


def test_a_path_through_a_symbolic_link_stays_in_the_layer(tmp_path):
    layer = unpacked(tmp_path, archive(entry("lib", kind=SYMTYPE, linkname="../../usr/lib"), entry("lib/x")))
    assert (layer / "usr/lib/x").is_file()


NAMES = st.sampled_from(
    ["a", "a/b", "a/kept", "b", "b/new", "a/.wh.kept", "a/.wh..wh..opq", "../outside/new"]
)
TARGETS = st.sampled_from(["a", "b", "a/kept", "..", "../outside", "../outside/kept", "OUT", "OUT/kept"])
ENTRIES = st.tuples(NAMES, st.sampled_from([b"0", DIRTYPE, SYMTYPE, SYMTYPE, LNKTYPE]), TARGETS)


@settings(max_examples=400)
@given(st.lists(ENTRIES, max_size=6))
def test_nothing_outside_the_layer_is_touched(tmp_path_factory, entries):
    directory = tmp_path_factory.mktemp("case")
    outside = directory / "outside"
    outside.mkdir()
    (outside / "kept").touch()

    def state():
        found = [path.stat() for path in (outside, outside / "kept")]
        return [(status.st_ctime_ns, status.st_nlink, status.st_mode, status.st_uid) for status in found]

    before = state()
    members = [
        entry(name, kind=kind, uid=5, linkname=target.replace("OUT", str(outside)))
        for name, kind, target in entries
    ]
    with suppress(ArchiveError):
        unpacked(directory, archive(*members))
    assert state() == before
    assert os.listdir(outside) == ["kept"]
    assert set(os.listdir(directory)) <= {"outside", "layer", "layer.implied"}


INVALID = {
    "not a valid archive": b"?" * 2000,
    "header is damaged": TWO_FILES[:1540] + b"?" + TWO_FILES[1541:],
    "ends in the middle": TWO_FILES[:700],
    "cannot be decompressed": gzip.compress(TWO_FILES)[:-4],
    "in its path": archive(entry("a/../../b")),
    "which is no file": archive(entry("d/x"), entry("a", kind=LNKTYPE, linkname="d")),
    "loop": archive(entry("a", kind=SYMTYPE, linkname="a"), entry("a/b")),
    "is a file": archive(entry("a"), entry("a/b")),
    "names no file": archive(entry("a/.wh...")),
    "header is over": archive(entry("a", pax_headers={"comment": "x" * 2_000_000})),
    "invalid name, owner or time": archive(entry("a", uid=2**40)),
}


@pytest.mark.parametrize("message", INVALID)
def test_an_invalid_archive_is_refused(tmp_path, message):
    with pytest.raises(ArchiveError, match=message):
        unpacked(tmp_path, INVALID[message])


@pytest.mark.parametrize(
    ("content", "limits"),
    [
        (TWO_FILES, {"entries": 1}),
        (gzip.compress(TWO_FILES + bytes(2_000_000)), {"bytes": 1_000_000}),
        (archive(entry("d/" * 300 + "x")), {}),
    ],
    ids=["entries", "bytes", "depth"],
)
def test_limits(tmp_path, content, limits):
    with pytest.raises(LimitError, match="limit of"):
        unpacked(tmp_path, content, **limits)
