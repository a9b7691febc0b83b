import pytest

from testbed.scenario_schema import ScenarioFile
from testbed.yaml_file import Document
from workloads.errors import InputError


def parse(text):
    return Document.parse("s.yaml", text)


def test_a_value_is_a_number_only_if_that_loses_nothing():
    data = parse("[007, 1.10, 1e3, no, NA, 12:30, 2020-01-02, '5', 5, 1.5, true, ~]").data
    assert data == ["007", "1.10", "1e3", "no", "NA", "12:30", "2020-01-02", "5", 5, 1.5, True, None]


def test_a_file_from_windows_or_pasted_from_a_page(tmp_path):
    (tmp_path / "s.yaml").write_bytes("\ufeffa:\xa01\r\nb:\r\n\xa0\xa0c: 2\r\n".encode())
    assert Document.read(tmp_path / "s.yaml").data == {"a": 1, "b": {"c": 2}}


def test_merged_keys_yield_to_own_and_earlier_ones():
    data = parse("- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b]}\n- {<<: *b}").data
    assert data[2:] == [{"x": 3, "y": 1, "z": 2}, {"y": 2, "z": 2}]


def test_a_tag_runs_nothing():
    assert parse("!!python/object/apply:os.getpid []").data == []


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: a: the key is given twice"),
        ("a:\n\tb: 1", "line 2: indent with spaces"),
        ("a: 1\n---\nb: 2", "line 2: expected a single document"),
        ("a: {{b: 1}}", "line 1: a: a key is a list or a mapping"),
        ("a: *b", "undefined alias"),
        ("a: \x00", "s.yaml: unacceptable character"),
        ("[" * 21 + "]" * 21, "nested more than 20"),
        ("[" * 100_000, "nest"),
        ("&a [*a]", "past the limit"),
        (LAUGHS, "past the limit"),
        ("#" * 4_000_001, "longer than 4,000,000"),
    ],
    ids=lambda text: repr(text[:12]),
)
def test_refusals(text, words):
    with pytest.raises(InputError, match=words):
        parse(text)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("sead: 1", 'line 4: sead: unknown key .closest: "seed"'),
        ("scale: {tim: 1}", 'line 4: scale.tim: unknown key .closest: "time"'),
        (
            "services:\n  - {name: s, image: i, cpu: 1, memory: 5}",
            "line 5: services.0.memory: .*needs a unit",
        ),
        ("seed: many", "line 4: seed: .*integer.*'many'"),
        ("Nodes: []", "line 4: Nodes: the key is given twice"),
    ],
)
def test_a_wrong_value_is_named_with_its_line(line, words):
    document = parse(f"nodes: []\nimages: {{}}\nworkload: {{}}\n{line}")
    with pytest.raises(InputError, match=words):
        document.validate(ScenarioFile, document.data)


@pytest.mark.parametrize(
    ("path", "cpus"),
    [("nodes.cpu", [9, 9]), ("nodes.pi.cpu", [9, 2]), ("nodes.7.cpu", [1, 9]), ("nodes.0.cpu", [9, 2])],
)
def test_set_reaches_a_lists_entries_by_name_or_index_or_all(path, cpus):
    document = parse("Nodes: [{name: pi, cpu: 1}, {name: 7, cpu: 2}]")
    document.set(path, 9)
    assert [node["cpu"] for node in document.data["Nodes"]] == cpus


@pytest.mark.parametrize("path", ["seed.low", "services.cpu"])
def test_set_never_does_nothing(path):
    with pytest.raises(InputError, match="cannot set"):
        parse("{seed: 1, services: []}").set(path, 1)
