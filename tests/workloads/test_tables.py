import pytest
from hypothesis import given
from hypothesis import strategies as st

from workloads import units
from workloads.errors import InputError
from workloads.tables import Column, Table, write_table

COLUMNS = {"task": Column(filled=True), "arrival": Column(units.seconds), "memory": Column(units.size)}
CLEAN = "task,arrival,memory\n007,0.5,1 MB\nNA,1.125,1.5 MB\n1e3,1200,\n"
ROWS = [
    {"task": "007", "arrival": 0.5, "memory": 1_000_000},
    {"task": "NA", "arrival": 1.125, "memory": 1_500_000},
    {"task": "1e3", "arrival": 1200},
]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return list(Table(tmp_path / "t.csv", COLUMNS, **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\ntask;arrival;memory\n007;0,5;1 MB\nNA;1,125;1.5 MB\n1e3;1200;\n",
        "My tasks,,\n,,\n" + CLEAN.replace("NA", "\n# a remark\n,,\ntask,arrival,memory\nNA") + ",,\n\n",
        CLEAN.replace("\n", ",,\n"),
        'Memory (kB), TASK ID ,Arrival time [ms],Notes\n1000,"007",500,"a,\nb"\n1500,NA,1125\n,1e3,1200000\n',
    ],
)
def test_a_file_as_people_save_it(read, text):
    assert read(text, strict=True) == ROWS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "found no header"),
        ("task,arrival\n\na,soon\n", 'line 3: arrival: "soon" is not a number'),
        ("task,arrival\n,1\n", "line 2: task is empty"),
        ("task,arrival\na,0,5\n", "line 2: 3 cells under 2 columns"),
        ("task,arival\na,1\n", 'line 1: unknown column "arival" .closest: "arrival"'),
        ("task,arrival,Arrival\na,1,2\n", "two columns"),
        ("task,arrival (%)\na,1\n", 'unknown unit "percent"'),
        ('task,notes\na,fine\nb,"open\nc,lost\n', "line 2: the file ends inside a cell"),
        ('task,arrival\na,"1,250"\n', "1250 or 1.250"),
        ("task\tarrival\na\t1,250\n", "1250 or 1.250"),
        ("task;arrival\na;1.250\nb;3\n", "line 2: .* write 1250 or 1,250"),
        ("task;arrival\na;1.250\nb;0,5\n", "line 3: .*thousands or a decimal"),
        ("task;arrival\na;0.5\nb;1,250\n", "thousands or a decimal"),
        ("task;arrival;memory\na;0,5;1.500 MB\n", "thousands or a decimal"),
        ("task\n" + "a\n" * 6, "line 7: more than 5 rows"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text, strict=True, max_rows=5)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read("task\ncafé\n", encoding)


def test_a_lenient_table_takes_the_exact_title_and_may_lack_a_header(read):
    assert read("task_name,task,arrival_error,arrival\nx,a,9,1\n") == [{"task": "a", "arrival": 1}]
    assert read(CLEAN.partition("\n")[2], headerless=True) == ROWS


def test_rows_that_fail_where_are_not_parsed(read):
    assert read(CLEAN + "bad,soon,\n", where=("task", lambda name: name == "NA")) == ROWS[1:2]


def test_a_cell_may_be_long(read):
    assert read("task\n" + "a" * 300_000) == [{"task": "a" * 300_000}]


@given(
    st.lists(st.text("ab=+-@'\",;\n\t é", min_size=1).filter(lambda name: name == name.strip()), min_size=1)
)
def test_written_names_read_back_and_never_start_a_formula(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, ["task", "arrival"], [[name, 1] for name in names])
    assert [row["task"] for row in Table(path, COLUMNS)] == names
    raw = Table(path, {"task": Column(lambda cell, unit: cell, filled=True)})
    assert not any(row["task"][0] in "=+-@" for row in raw)


def test_a_carriage_return_cannot_start_a_row_of_its_own(tmp_path):
    write_table(tmp_path / "t.csv", ["task", "arrival"], [["a\r=1+1", None], ["b", float("nan")]])
    assert list(Table(tmp_path / "t.csv", COLUMNS)) == [{"task": "a\n=1+1"}, {"task": "b"}]
