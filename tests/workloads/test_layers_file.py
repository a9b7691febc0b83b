import pytest

from workloads.errors import InputError
from workloads.layers_file import read_images, write_images
from workloads.model import Image, layer_sizes


@pytest.fixture
def read(tmp_path):
    def read(*rows):
        (tmp_path / "layers.csv").write_text("\n".join(["image,position,digest,size_bytes", *rows]), "utf-8")
        return read_images(tmp_path / "layers.csv")

    return read


def test_layers_go_by_position_and_a_repeat_counts_once(read):
    images = read("a,10,x,5", "b,1,x,5", "a,9,y,7", "a,0,x,5", "A,0,y,7")
    assert (images["a"].stack, images["a"].size, images["b"].size) == (("x", "y", "x"), 12, 5)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([], "no layers"),
        (["a,0,x,5", "b,0,x,6"], "line 3: .*6 bytes here but 5 on line 2"),
        (["a,0,x,5", "a,0,y,5"], "line 3: .*second layer at position 0"),
        ([f"a,{at},l{at},1" for at in range(128)], "more than 127 layers"),
        *[(["db,0,x,5", f"{name},1,y,5"], "line 3: .*spell them alike") for name in ("DB", "db.", "ｄｂ")],
    ],
)
def test_refusals(read, rows, words):
    with pytest.raises(InputError, match=words):
        read(*rows)


def test_the_real_catalogue_has_its_published_totals(shared_data):
    images = read_images(shared_data / "dockerhub-layers.csv")
    sizes = layer_sizes(images.values())
    assert (len(images), len(sizes), round(sum(sizes.values()) / 1e9, 2)) == (247, 1164, 29.47)


def test_references_survive_writing(tmp_path):
    images = [Image.of("real", [("x", 5), ("y", 7)], "redis:7"), Image.of("made-up", [("z", 1)])]
    write_images(tmp_path / "layers.csv", images)
    assert [i.reference for i in read_images(tmp_path / "layers.csv").values()] == ["redis:7", None]
    write_images(tmp_path / "layers.csv", images[1:])
    assert (tmp_path / "layers.csv").read_text() == "image,position,digest,size_bytes\nmade-up,0,z,1\n"


def test_an_image_has_one_reference(tmp_path):
    rows = "image,position,digest,size_bytes,reference\na,0,x,5,\na,1,y,5,redis:7\n"
    (tmp_path / "layers.csv").write_text(rows)
    assert read_images(tmp_path / "layers.csv")["a"].reference == "redis:7"
    (tmp_path / "layers.csv").write_text(rows + "a,2,z,5,redis:6\n")
    with pytest.raises(InputError, match=r'line 4: .*"redis:7" on an earlier line'):
        read_images(tmp_path / "layers.csv")
