"""Small real images on real nodes. Their programs are the node's busybox applets."""

import os
import platform
import random
from tarfile import DIRTYPE, LNKTYPE, SYMTYPE

import pytest

import testbed
from registry.client import digest_of
from registry.manifests import platform_name
from testbed.images import export_images, mirror_images
from testbed.invariants import violations
from tests.registry.layouts import Layout, packed
from tests.registry.rig import archive, entry
from workloads.errors import InputError
from workloads.tables import write_table

pytestmark = pytest.mark.usefixtures("stack")
OURS = platform_name(platform.machine()).removeprefix("linux/")
FOREIGN = "arm64" if OURS == "amd64" else "amd64"
BASE = archive(
    entry("etc/passwd", b"app:x:7:8::/home/app:/bin/sh\n"),
    entry("tmp", kind=DIRTYPE, mode=0o1777),
    entry("usr/lib/old", b"old\n"),
    entry("lib", kind=SYMTYPE, linkname="usr/lib"),
    entry("d/lower"),
    entry("gone"),
)


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


@pytest.fixture
def scenario(tmp_path, layout):
    """Call with each task's image and command. Mirrors the layout, and exports it as `counted`'s layers."""

    def write(tasks, counted=OURS):
        mirror_images([layout.folder])
        export_images(tmp_path / "layers.csv", [image for image, _ in tasks.values()], platform=counted)
        rows = [(name, image, 0, 0.1, 1, 64, command) for name, (image, command) in tasks.items()]
        header = ["task", "image", "arrival", "duration", "cpu", "memory_mb", "command"]
        write_table(tmp_path / "tasks.csv", header, rows)
        (tmp_path / "scenario.yaml").write_text(
            "nodes: [{name: n, cpu: 1, memory: 1 GB, cache: 50 MB, bandwidth: 5 MB/s}]\n"
            "images: {file: layers.csv}\nworkload: {file: tasks.csv}\n"
        )
        return tmp_path / "scenario.yaml"

    return write


def test_tasks_run_as_their_images_ask_in_the_trees_that_they_describe(layout, scenario, tmp_path):
    upper = archive(
        *(entry(name) for name in ("tmp/x", "d/new", "d/.wh..wh..opq", ".wh.gone", "lib/new")),
        entry("twin", kind=LNKTYPE, linkname="lib/old"),
    )
    process = {"Entrypoint": ["sh", "-c"], "Cmd": ["echo $WORD $HOME $(id -u):$(id -g) $PWD"]}
    process |= {"Env": ["WORD=two words"], "User": "app", "WorkingDir": "/usr/lib"}
    layout.name("app:1", layout.build([BASE, upper], OURS, **process))
    first, second = archive(entry("which", b"A")), archive(entry("which", b"B"))
    layout.name("aba:1", layout.build([first, second, first], OURS))
    layout.name("deep:1", layout.build([archive(entry(f"f/{n}")) for n in range(120)], OURS))
    tasks = {
        "own": ("app:1", "CMD"),
        "exits": ("app:1", "'echo why >&2; exit 42'"),
        "chatters": ("app:1", "'seq 100000'"),
        "tree": ("app:1", "'touch /tmp/y && test ! -e /gone && test -L /lib && echo /d/* * && cat /twin'"),
        "holds": ("app:1", None),
        "aba": ("aba:1", "cat /which"),
        "deep": ("deep:1", "sh -c 'ls /f | wc -l'"),
    }
    result = testbed.run(scenario(tasks), "round-robin", out=tmp_path / "out")
    rows = result.tasks.set_index("task")
    assert rows.exit_code.to_dict() == dict.fromkeys(tasks, 0) | {"exits": 42}, rows.reason
    assert rows.output.drop(["chatters", "holds"]).to_dict() == {
        "own": "two words /home/app 7:8 /usr/lib\n",
        "exits": "why\n",
        "tree": "/d/new new old\nold\n",
        "aba": "A",
        "deep": "120\n",
    }
    assert rows.output["chatters"] == "".join(f"{n + 1}\n" for n in range(100_000))[-8192:]
    assert rows.bytes_pulled["aba"] == len(packed(first)) + len(packed(second))
    # The stored scenario runs the same images after a name has moved, even with layers renamed.
    newer = Layout(tmp_path / "newer")
    newer.name("aba:1", newer.build([second], OURS))
    mirror_images([newer.folder])
    again = testbed.run(tmp_path / "out/scenario/scenario.yaml", "round-robin", eviction="entire")
    assert again.tasks.output.equals(result.tasks.output)


def test_a_node_pulls_its_own_platform_while_the_scenario_counts_another(layout, scenario):
    layers = {
        name: archive(entry("built-for", name.encode()), entry("bulk", random.Random(1).randbytes(size)))
        for name, size in ((OURS, 2_000_000), (FOREIGN, 1_000_000))
    }
    builds = [layout.build([layers[name]], name, Cmd=["cat", "built-for"]) for name in (FOREIGN, OURS)]
    layout.name("both:1", layout.index(builds[0], layout.attestation(builds[0]), builds[1]))
    result = testbed.run(scenario({"t": ("both:1", "CMD")}, counted=FOREIGN), "round-robin")
    assert list(result.tasks.output) == [OURS]
    assert result.summary["bytes_pulled"] == len(packed(layers[FOREIGN]))
    real = result.info["real_bytes"]
    assert real["blobs"] == len(packed(layers[OURS])) == pytest.approx(real["counted_by_tc"], rel=0.02)


def test_an_image_without_the_nodes_platform_is_refused(layout, scenario):
    layout.name("foreign:1", layout.build([BASE], FOREIGN))
    with pytest.raises(InputError, match=f"mirrored for linux/{FOREIGN}, but a node is linux/{OURS}"):
        testbed.run(scenario({"t": ("foreign:1", "true")}, counted=FOREIGN), "round-robin")


def test_a_bad_layer_fails_only_its_tasks_and_is_never_cached(layout, scenario, engine):
    huge, _ = entry("huge")
    huge.size = 33 * 10**9
    bad = {name: archive(entry(name, name.encode() * 99)) for name in ("corrupt", "truncated")}
    bad |= {"huge": huge.tobuf(), "escaping": archive(entry("../x"))}
    for name, layer in bad.items():
        layout.name(f"{name}:1", layout.build([BASE, layer], OURS))
    layout.name("good:1", layout.build([BASE], OURS))
    tasks = {name: (f"{name}:1", "true") for name in (*bad, "good")} | {"again": ("corrupt:1", "true")}
    path = scenario(tasks)
    [server] = (c for c in engine.containers(os.environ["TESTBED_PROJECT"]) if c.service == "registry-push")
    for name, damage in (
        ("corrupt", "printf XX | dd bs=1 seek=40 conv=notrunc of="),
        ("truncated", "truncate -s 40 "),
    ):
        digest = digest_of(packed(bad[name])).removeprefix("sha256:")
        blob = f"/var/lib/docker-registry/docker/registry/v2/blobs/sha256/{digest[:2]}/{digest}/data"
        engine.execute(server, ["sh", "-c", damage + blob])
    result = testbed.run(path, "round-robin")
    rows = result.tasks.set_index("task")
    assert rows.status.to_dict() == dict.fromkeys(tasks, "failed") | {"good": "done"}
    for name, words in (("corrupt", "is corrupt"), ("again", "is corrupt"), ("truncated", "is truncated")):
        assert words in rows.reason[name] and "3 attempts" in rows.reason[name]
    assert "more than the limit of 32000000000 bytes" in rows.reason["huge"]
    assert '".." in its path' in rows.reason["escaping"]
    # Not even the sound layer of a failed pull stayed.
    assert rows.bytes_pulled["good"] == result.summary["bytes_pulled"] == len(packed(BASE))
    assert violations(result) == []
    assert result.summary["verdict"] == "suspect"
