"""Mirrored images in scenarios and tables, and what a run would hand each platform's nodes."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner

import testbed
from controller.real.supplies import supply
from controller.strategy import choose_strategy
from registry.client import digest_of
from testbed.cli.images import app
from testbed.images import export_images, look_up, mirror_images
from testbed.simulation import as_stored
from tests.registry.layouts import packed
from tests.registry.rig import archive, entry
from workloads.errors import InputError
from workloads.model import Image
from workloads.scenario import Scale

BASE, ARM, WEB, DB = (archive(entry("file", bytes(range(256))[:size])) for size in (100, 200, 10, 30))
SIZE = {layer: len(packed(layer)) for layer in (BASE, ARM, WEB, DB)}
NAME = {layer: digest_of(packed(layer)) for layer in SIZE}


@pytest.fixture(autouse=True)
def mirrored(layout, registry):
    """Gives each image's digest."""
    stacks = {
        "web:1": ([BASE, WEB], [ARM, WEB]),
        "db:latest": ([BASE, DB], [ARM, DB]),
        "rebuilt:1": ([BASE, WEB], [DB, WEB]),
        "longer:1": ([BASE], [ARM, DB]),
    }
    digests = {
        name: layout.name(
            name, layout.index(layout.build(x, User="x"), layout.build(arm, "arm64", User="arm"))
        )
        for name, (x, arm) in stacks.items()
    }
    layout.name("pc:1", layout.build([BASE]))
    layout.name("pi:1", layout.build([ARM], "arm64"))
    mirror_images([layout.folder])
    return digests


@pytest.fixture
def scenario(tmp_path):
    """Call with the names of images, for a scenario with one task of each."""

    def load(*names, images=None):
        rows = [f"t{at},{name},0,1,1,64" for at, name in enumerate(names)]
        (tmp_path / "tasks.csv").write_text("\n".join(["task,image,arrival,duration,cpu,memory_mb", *rows]))
        node = {"name": "n", "cpu": 1, "memory": "1 GB", "cache": "1 MB", "bandwidth": "1 MB/s"}
        workload = {"file": str(tmp_path / "tasks.csv")}
        return testbed.load_scenario(
            {"nodes": [node], "images": images or {"references": list(names)}, "workload": workload}
        )

    return load


@pytest.fixture
def supplied(registry):
    return lambda scenario: supply(scenario, set(), registry, lambda done, total: None)


def test_a_scenario_keeps_the_names_as_typed(scenario, mirrored):
    images = scenario("db", "docker.io/library/web:1").images
    assert images["db"].layers == {NAME[BASE]: SIZE[BASE], NAME[DB]: SIZE[DB]}
    assert images["docker.io/library/web:1"].reference == f"web:1@{mirrored['web:1']}"


def test_an_image_that_is_not_mirrored_names_the_command(scenario):
    with pytest.raises(InputError, match=r'closest: "web:1"\); run `testbed images mirror web:2`'):
        scenario("web:2")


def test_the_counted_platform_is_one_that_all_images_have(scenario):
    assert look_up(["web:1", "pi:1"])["web:1"].stack[0] == NAME[ARM]
    assert (
        scenario("db", images={"references": ["db"], "platform": "aarch64"}).images["db"].stack[0]
        == NAME[ARM]
    )
    with pytest.raises(InputError, match='"pi:1" is mirrored for linux/arm64, not for linux/amd64'):
        look_up(["pc:1", "pi:1"])


def test_an_export_shows_who_shares_what_and_simulates_with_no_stack(tmp_path, scenario, monkeypatch):
    path = tmp_path / "layers.csv"
    shown = CliRunner().invoke(app, ["export", "web:1", "db", "--out", str(path)]).stdout.splitlines()
    assert [line.split(maxsplit=3)[::3] for line in shown[1:4]] == [
        ["1", "web:1, db"],
        ["1", "db"],
        ["1", "web:1"],
    ]
    with pytest.raises(InputError, match="--force"):
        export_images(path, ["db"])
    monkeypatch.delattr("testbed.stack.ensure")
    result = testbed.simulate(scenario("web:1", "db", images={"file": str(path)}), "round-robin")
    assert result.summary["bytes_pulled"] == SIZE[BASE] + SIZE[WEB] + SIZE[DB]


def test_the_list(mirrored):
    lines = CliRunner().invoke(app, ["list"]).stdout.splitlines()
    assert lines[0] == f"db:latest@{mirrored['db:latest']}"
    assert [line.split()[:2] for line in lines[1:3]] == [["linux/amd64", "2"], ["linux/arm64", "2"]]


@pytest.mark.parametrize("eviction", ["lru", "entire"])
def test_each_platform_gets_its_own_blobs_under_the_scenarios_names(scenario, supplied, eviction):
    stored = as_stored(scenario("web:1", "db"), choose_strategy("round-robin", eviction, None, None, None))
    supplies, (base, own) = supplied(stored), stored.images["db"].stack
    for platform, first, user in (("linux/amd64", BASE, "x"), ("linux/arm64", ARM, "arm")):
        source = supplies.sources(platform)["db"]
        assert {name: blob.digest for name, blob in source.blobs.items()} == {
            base: NAME[first],
            own: NAME[DB],
        }
        assert source.config.user == user
    bases = {image.stack[0] for image in stored.images.values()}
    assert supplies.layer_bytes() == {"linux/arm64": dict.fromkeys(bases, SIZE[ARM])}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("pc:1", "mirrored for linux/amd64, but a node is linux/arm64"),
        ("rebuilt:1", "share layer .* but not in their linux/arm64 builds"),
        ("longer:1", "1 layers in the scenario, but 2 in its linux/arm64 build"),
    ],
)
def test_only_the_platform_that_cannot_work_is_refused(scenario, supplied, other, message):
    supplies = supplied(scenario("web:1", other))
    assert list(supplies.sources("linux/amd64")) == ["web:1", other]
    with pytest.raises(InputError, match=message):
        supplies.sources("linux/arm64")


def test_only_stand_ins_can_be_scaled(scenario, supplied, tmp_path):
    with pytest.raises(InputError, match=r"scale\.size is 2, .* cannot be resized"):
        supplied(replace(scenario("db"), scale=Scale(size=2)))
    export_images(tmp_path / "layers.csv", ["db"], synthetic=True)
    stand_ins = replace(scenario("db", images={"file": str(tmp_path / "layers.csv")}), scale=Scale(size=2))
    assert supplied(stand_ins).sources("linux/arm64")["db"].blobs[NAME[DB]].size == 2 * SIZE[DB]


def test_a_table_that_contradicts_the_real_image_is_refused(scenario, supplied):
    both = scenario("web:1", "db")
    edited = Image.of("db", [("only", 5)], both.images["db"].reference)
    with pytest.raises(InputError, match="export them again"):
        supplied(both.with_images({**both.images, "db": edited}))
    with pytest.raises(InputError, match="one without a reference"):
        supplied(both.with_images({**both.images, "db": replace(both.images["db"], reference=None)}))
