"""Whole reports, opened in Chromium."""

import json
import re
from dataclasses import replace

import pandas as pd
import pytest

import testbed
from controller import event_file
from node_agent import events
from testbed.report.comparison import write_comparison_report
from testbed.report.rebuilding import rebuild
from testbed.report.run import write_run_report
from testbed.result import begin
from testbed.sweep import compare
from tests.testbed.browsing import HOSTILE, chromium, visit
from tests.testbed.report.small import MB, A, batch, two_tasks
from workloads.errors import InputError
from workloads.model import Image, Node, Task
from workloads.scenario import Scenario


@pytest.fixture(scope="module")
def show(need_tools):
    """Opens a report, and checks what holds for every one."""
    with chromium(need_tools) as browser:

        def show(path):
            page, requests, faults = visit(browser, path.as_uri())
            assert (requests, faults, page.locator("script").count()) == ([path.as_uri()], [], 0)
            links = page.eval_on_selector_all(".files a", "links => links.map(a => a.getAttribute('href'))")
            assert all((path.parent / link).stat().st_size for link in links)
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            assert not re.search(r"\b(nan|NaN|None|undefined|null)\b", page.inner_text("body"))
            return page

        yield show


def part(page, name):
    return page.locator(f'figure[data-name="{name}"]')


def measured(result, **facts):
    info = result.info | {"clock": "measured", "scale": {"size": 0.1, "time": 0.5, "cpu": 1.0}} | facts
    return replace(result, info=info)


def test_a_runs_report_gives_the_answer_first_and_every_figure(show, tmp_path):
    page = show(write_run_report(testbed.simulate(two_tasks(), "round-robin"), tmp_path))
    assert page.inner_text("#answer") == (
        "round-robin finished all 2 tasks in 10.0 s, with an average completion time (ACT) of 7.50 s."
    )
    assert "Modelled, not measured" in page.inner_text(".notice")
    assert "t2 (B): pull, 3.00 s from 5.00 s" in part(page, "timeline").locator("title").all_text_contents()
    phases = part(page, "phases").locator("title").all_text_contents()
    assert phases == ["wait on the node: 2.50", "pull: 2.50", "run: 2.50"]
    for name in ("completion-times", "act-bound", "makespan-bound", "cache", "links", "cpu", "cpu-by-node"):
        assert part(page, name).locator("svg").bounding_box()["width"] > 300


@pytest.mark.parametrize(("reasons", "verdict"), [([], "valid"), (["the host's CPU was <busy>"], "suspect")])
def test_a_measured_run_shows_its_verdict_scale_and_samples(show, tmp_path, reasons, verdict):
    result = testbed.simulate(two_tasks(), "round-robin")
    sample = {"cpu_used": 0.5, "memory_used": 7 * MB, "disk_used": 9 * MB}
    result = measured(
        replace(result, log=[*result.log, 10, events.CONTEXT, "n", None, 0, sample]), reasons=reasons
    )
    page = show(write_run_report(result, tmp_path))
    first, second = page.locator(".notice").all_inner_texts()
    assert first.startswith(f"Verdict: {verdict}.") and all(reason in first for reason in reasons)
    assert second.startswith("Measured") and "size × 0.1, time × 0.5." in second
    assert ("suspect" in page.inner_text("#answer")) == bool(reasons)
    assert "measured use" in part(page, "cpu").text_content()
    assert pd.read_csv(tmp_path / "figures/nodes.csv").iloc[0, -2:].tolist() == pytest.approx([7, 9])


def test_tasks_not_done_are_counted_with_their_reasons(show, tmp_path):
    result = testbed.simulate(two_tasks(Task("big", A, 0, 1, 64, MB), horizon=6), "round-robin")
    page = show(write_run_report(result, tmp_path))
    assert "finished 1 of 3 tasks" in page.inner_text("#answer")
    table = pd.read_csv(tmp_path / "figures/not-done.csv").set_index("Status")
    assert table["Such as"].to_dict() == {"unfinished": "t2", "rejected": "big"}
    assert "fits no node" in table["Why"]["rejected"] and "horizon" in table["Why"]["unfinished"]
    assert not part(page, "act-bound").count()


def test_names_stay_text_everywhere(show, tmp_path):
    images = {name: Image.of(name, [(name, MB)]) for name in HOSTILE}
    nodes = [Node(name, 1, MB, MB, MB) for name in HOSTILE]
    tasks = [Task(name, image, 0, 1, 1, MB) for name, image in images.items()]
    scenario = Scenario(HOSTILE[0], 1, nodes, images, tasks, notes=(HOSTILE[0],))
    page = show(write_run_report(testbed.simulate(scenario, "round-robin"), tmp_path))
    assert page.title() == page.inner_text("h1") == f"round-robin on {HOSTILE[0]}"
    assert part(page, "nodes").locator("td:first-child").all_inner_texts() == HOSTILE
    for name in HOSTILE:
        assert f"{name} ({name}): run" in part(page, "timeline").text_content()
        assert name[:12] in part(page, "cpu-by-node").text_content()
        assert name in part(page, "cache").text_content()
    assert "\n'=1+1," in (tmp_path / "figures/nodes.csv").read_text()


@pytest.mark.parametrize(
    ("nodes", "tasks", "form"),
    [
        (4, 50, "A bar per task"),
        (100, 50, "A bar per task"),
        (100, 100_000, "each cell"),
        (300, 600, "several nodes"),
    ],
)
def test_a_report_stays_small_at_any_size(show, tmp_path, nodes, tasks, form):
    path = write_run_report(testbed.simulate(batch(nodes, tasks), "round-robin"), tmp_path)
    figure = part(show(path), "timeline")
    assert path.stat().st_size < 5 * MB
    assert form in figure.inner_text() and figure.bounding_box()["height"] < 1200


@pytest.mark.parametrize(("until", "answer"), [(-1, "finished none of 2"), (5, "finished 1 of 2")])
def test_a_run_that_was_killed_is_rebuilt_from_its_events(show, tmp_path, until, answer):
    result = measured(testbed.simulate(two_tasks(), "round-robin"))
    begin(tmp_path, result.scenario, result.info, False)
    log = tmp_path / event_file.NAME
    event_file.append(
        log, [field for event in events.read(result.log) if event[0] <= until for field in event]
    )
    whole = log.stat().st_size
    event_file.append(log, result.log[-events.FIELDS :])
    log.write_bytes(log.read_bytes()[: whole + 12])
    page = show(rebuild(tmp_path))
    assert answer in page.inner_text("#answer") and "Verdict: suspect" in page.inner_text("body")
    assert "cut short" in part(page, "not-done").inner_text()
    assert pd.read_csv(tmp_path / "tasks.csv")["status"].tolist()[-1] == "unfinished"
    assert json.loads((tmp_path / "summary.json").read_text())["verdict"] == "suspect"


def test_what_is_no_result_is_refused_with_a_hint(tmp_path):
    with pytest.raises(InputError, match="is not a directory"):
        rebuild(tmp_path / "absent")
    with pytest.raises(InputError, match=r"does not hold a run \(run.json\) or a comparison"):
        rebuild(tmp_path)
    assert not list(tmp_path.iterdir())
    testbed.simulate(two_tasks(), "round-robin", out=tmp_path / "inner")
    with pytest.raises(InputError, match=r"try .*inner"):
        rebuild(tmp_path)


def test_a_comparison_has_bars_bounds_and_timelines(show, tmp_path):
    policies = {HOSTILE[0]: "round-robin", HOSTILE[1]: "ilr-sa"}
    runs = compare(batch(4, 50), policies, seeds=3, out=tmp_path, jobs=1).runs
    page = show(write_comparison_report(tmp_path))
    acts = runs.groupby("policy")["act"].mean()
    assert acts.idxmin() in page.inner_text("#answer p") and f"{acts.min():.0f}" in page.inner_text(
        "#answer p"
    )
    means = pd.read_csv(tmp_path / "figures/means.csv")
    assert means["Policy"].tolist() == [HOSTILE[0], "'=1+1"]
    assert means["ACT (s)"].tolist() == pytest.approx(acts[list(policies)].tolist())
    for name in ("act", "makespan", "completion-time-distribution", "act-bound"):
        assert all(policy in part(page, name).text_content() for policy in policies)
    assert page.locator('figure[data-name^="timeline"]').count() == 2


def test_a_sweep_that_was_cut_short_has_curves_and_says_so(show, tmp_path):
    settings = {"nodes.count": [2, 4], "nodes.cache": ["1 GB", "2 GB"]}
    compare(batch(4, 10), ["round-robin", "random"], seeds=2, settings=settings, out=tmp_path, jobs=1)
    journal = tmp_path / "sweep.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:11]))
    page = show(rebuild(tmp_path))
    assert "Only 11 of 16 runs" in page.inner_text(".notice.warning")
    assert "nodes.cache = 1 GB" in part(page, "act-by-nodes-count").inner_text()
    assert "2 GB" in part(page, "act-by-nodes-cache").locator("svg").text_content()
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 11
    journal.write_text("")
    assert "nothing to compare" in show(rebuild(tmp_path)).inner_text("#answer")
