from testbed.report.winner import answer
from testbed.sweep.comparison import Comparison
from testbed.sweep.plan import Run


def said(*points, **facts):
    """Each point gives ACTs by policy and seed. None is a run that failed."""
    outcomes = {
        Run(at, seed, policy): {"error": "x"} if act is None else {"act": act, **facts}
        for at, point in enumerate(points)
        for policy, acts in point.items()
        for seed, act in enumerate(acts)
    }
    seeds = sorted({run.seed for run in outcomes})
    info = {"policies": list(points[0]), "seeds": seeds, "settings": {"k": list(range(len(points)))}}
    return " ".join(answer(Comparison(info, outcomes)))


def test_a_clear_win_has_its_size_and_its_paired_interval():
    # The differences 9, 10, 11 give 10 ± 4.303 / √3, though the means' own intervals overlap.
    assert said({"slow": [19, 40, 61], "quick": [10, 30, 50]}) == (
        "quick wins: its average completion time (ACT) is 30.0 s, 25% below that of slow. "
        "Paired over 3 seeds, the gap to slow is 10.0 s (95% interval 7.5 to 12.5 s)."
    )


def test_a_win_must_be_clear_against_every_policy_and_not_only_the_next():
    words = said({"a": [10, 10, 10], "b": [11, 11, 11], "c": [5, 10, 30]})
    assert words.startswith("No clear winner. a leads") and "its lead over c;" in words


def test_one_seed_a_tie_and_a_lone_policy_have_no_winner():
    assert said({"a": [1], "b": [2]}).startswith("a leads on one seed")
    assert said({"a": [1, 2], "b": [1, 2]}).startswith("No winner: a and b have the same")
    assert said({"a": [1, 2]}) == "a has an average completion time (ACT) of 1.50 s."
    assert "no winner" in said({"a": [1, 2], "b": [None, None]})


def test_a_policy_that_takes_no_time_wins_by_all():
    assert "100% below that of b" in said({"a": [0, 0], "b": [1, 1]})


def test_a_sweep_counts_each_policys_wins():
    words = said({"a": [1, 1], "b": [2, 2]}, {"a": [1, 5], "b": [4, 4]}, {"a": [5, 5], "b": [4, 4]})
    assert "(ACT) at 2 of 3 settings (clearly at 1), 25% to 50% below the next best." in words
    assert "b has the lowest at 1 of 3 settings (clearly at 1), 20% below" in words


def test_the_headline_admits_dropped_tasks_and_suspect_runs():
    words = said({"a": [1, 1], "b": [2, 2]}, done=1, tasks=2, verdict="suspect")
    assert "But a left tasks undone" in words and "Some runs are suspect." in words
