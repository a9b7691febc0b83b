import csv
import math
import subprocess
from xml.etree import ElementTree

import altair as alt
import pandas as pd
import pytest

from testbed.report import charts, drawing, text
from testbed.report.page import SHOWN_ROWS, Figure, Table, write_page
from tests.testbed.browsing import HOSTILE
from workloads.errors import InputError

X, Y = "nodes.cache[0]", "ACT 'q\" (s)\\"


def words(svg):
    return [(node.text or "").strip("\u200b") for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def sweep(names=HOSTILE):
    rows = [(name, x, 10 * at + x) for at, name in enumerate(names) for x in (1, 2, 4)]
    frame = pd.DataFrame(rows, columns=["a.policy", X, Y])
    return frame.assign(low=frame[Y] - 1, high=frame[Y] + 1)


CHARTS = {
    "bars": lambda frame: charts.bars(frame[frame[X] == 1], "a.policy", Y, "low", "high"),
    "grouped": lambda frame: charts.bars(frame, X, Y, series="a.policy"),
    "curves": lambda frame: charts.curves(frame, X, Y, "a.policy", "low", "high"),
    "ordinal": lambda frame: charts.curves(frame.astype({X: str}), X, Y, "a.policy"),
    "distribution": lambda frame: charts.distribution(frame, Y, "a.policy"),
    "scatter": lambda frame: charts.predicted_against_measured(frame, Y, X, "a.policy", "a.policy"),
}


@pytest.mark.parametrize("kind", CHARTS)
def test_any_names_of_series_and_columns_are_drawn_as_text(kind):
    assert {*HOSTILE, Y} <= set(words(drawing.draw(CHARTS[kind](sweep()))))


@pytest.mark.parametrize("kind", CHARTS)
def test_a_chart_of_no_rows_has_its_axis(kind):
    assert Y in words(drawing.draw(CHARTS[kind](sweep().head(0))))


def test_control_characters_and_other_scripts_do_not_stop_a_figure(tmp_path):
    chart = CHARTS["bars"](sweep(["a\x00\x1b\nb", "日本 שלום 😀", "\u202ex", ""]))
    write_page(tmp_path, "t", "a", [Figure("f", "t", "c", chart)])
    assert {"a\ufffd\ufffd b", "日本 שלום 😀"} <= set(words((tmp_path / "figures/f.svg").read_text()))


def test_a_pdf_is_one_page_of_vectors_with_its_font_embedded(tmp_path, need_tools):
    need_tools("pdffonts", "pdftotext", "pdfimages")
    write_page(tmp_path, "t", "a", [Figure("f", "t", "c", CHARTS["curves"](sweep()))])

    def ask(*command):
        return subprocess.check_output(command, cwd=tmp_path / "figures", text=True)

    written = ask("pdftotext", "f.pdf", "-")
    assert HOSTILE[0] in written and written.count("\f") == 1
    assert {line.split()[-5] for line in ask("pdffonts", "f.pdf").splitlines()[2:]} == {"yes"}
    assert not ask("pdfimages", "-list", "f.pdf").splitlines()[2:]


def test_a_distribution_keeps_its_ends_and_its_median_however_many_rows():
    curve = charts.distribution(pd.DataFrame({"t": range(100_000, 0, -1)}), "t").data
    assert len(curve) < 300
    assert curve.iloc[[0, -1]].to_numpy().tolist() == [[1, 0], [100_000, 100]]
    assert (curve["x"][1:] / 1000).tolist() == pytest.approx(curve["y"][1:].tolist())


def test_thinning_a_scatter_keeps_the_largest_miss():
    frame = pd.DataFrame({"p": [*range(9999), 0], "m": range(10_000)})
    points = charts.predicted_against_measured(frame, "p", "m", most_points=10).data
    assert len(points) == 10 and points.iloc[-1][["x", "y"]].tolist() == [9999, 0]


def test_a_table_stays_text_in_a_spreadsheet_and_in_latex(tmp_path):
    frame = pd.DataFrame(
        {"=name": ["=1+1", "a_b%&", "[x]\\input{y}", None], "v (%)": [-1.5, 1234.5, 2, None]}
    )
    write_page(tmp_path, "t", "a", [Table("t", "T", frame)])
    with (tmp_path / "figures/t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "v (%)"],
            ["'=1+1", "-1.5"],
            ["a_b%&", "1234.5"],
            ["[x]\\input{y}", "2.0"],
            ["", ""],
        ]
    assert (tmp_path / "figures/t.tex").read_text().splitlines()[1:8] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"=name & v (\%) \\",
        r"\midrule",
        r"=1+1 & -1.50 \\",
        r"a\_b\%\& & 1,234 \\",
        r"{[}x]\textbackslash{}input\{y\} & 2.00 \\",
    ]


def test_a_long_table_is_cut_in_the_page_and_whole_in_csv(tmp_path):
    page = write_page(tmp_path, "t", "a", [Table("t", "T", pd.DataFrame({"n": range(1000)}))]).read_text()
    assert page.count("<td") == SHOWN_ROWS and "of 1,000 rows" in page
    assert len((tmp_path / "figures/t.csv").read_text().splitlines()) == 1001


def test_names_of_parts_stay_inside_figures_and_apart(tmp_path):
    names = ["../../x", "X", "x", "日本"]
    write_page(tmp_path / "r", "t", "a", [Table(name, "T", pd.DataFrame({"n": [name]})) for name in names])
    files = list(tmp_path.rglob("*.csv"))
    assert {file.parent for file in files} == {tmp_path / "r/figures"}
    assert sorted(file.read_text().split()[1] for file in files) == sorted(names)


def test_writing_again_removes_old_exports_and_nothing_of_the_users(tmp_path):
    frame = pd.DataFrame({"n": [1]})
    write_page(tmp_path, "t", "a", [Table("old", "T", frame)])
    (tmp_path / "figures/mine.csv").touch()
    write_page(tmp_path, "t", "a", [Table("new", "T", frame)])
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == [
        "mine.csv",
        "new.csv",
        "new.tex",
    ]


def test_a_chart_of_ones_own_may_have_many_rows(tmp_path):
    chart = alt.Chart(pd.DataFrame({"n": range(6000)})).mark_bar().encode(x="count():Q")
    assert "6,000" in words(drawing.draw(chart))


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write the report to .*file"):
        write_page(tmp_path / "file", "t", "a", [])


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0.0, "0"), (1234.56, "1,235"), (12.345, "12.3"), (0.001234, "0.00123"), (1e-9, "1.00e-09"), (7, "7")],
)
def test_numbers_have_three_significant_digits(value, shown):
    assert text.number(value) == shown
    assert text.number(None) == text.number(math.nan) == "–"
