"""A training's learning curves and evaluation, as a page."""

from pathlib import Path

from testbed.report import charts, text
from testbed.report.page import Figure, Notice, Part, write_page
from testbed.sweep.text import cautions
from testbed.training.session import Training

METRIC_TITLES = {"reward": "Reward", "act": "ACT (s)"}


def write_training_page(training: Training) -> Path:
    curves = training.curves.rename(columns={"episode": "Episode", "reward": "Mean reward of a task"})
    curves["learner"] = [f"seed {seed}" for seed in curves["seed"]]
    chart = charts.curves(curves, "Episode", "Mean reward of a task", "learner", zero=False)
    caption = "While exploring. Each episode plays scenario seeds that no earlier one has."
    parts: list[Part] = [Figure("learning-curves", "Learning curves", caption, chart)]
    answer = f"{training.policy} trained for {curves['Episode'].max()} episodes, and was not evaluated."
    warnings = list(training.notes)
    if (evaluation := training.evaluation) is not None:
        title, seeds = METRIC_TITLES[training.metric], len(evaluation.info["seeds"])
        means = evaluation.means(training.metric).rename(columns={"mean": title})
        caption = f"Means over {seeds} seeds never trained on, with 95% intervals."
        parts.append(
            Figure("evaluation", "Evaluation", caption, charts.bars(means, "policy", title, "low", "high"))
        )
        own, *others = means.to_dict("records")
        rival = (max if training.metric == "reward" else min)(others, key=lambda row: row[title])
        answer = (
            f"{title}: {text.number(own[title])} for {training.policy}, against {text.number(rival[title])} "
            f"for {rival['policy']}, the best of {len(others)} heuristics."
        )
        warnings += cautions(evaluation)
    if warnings:
        parts.append(Notice("Before trusting these numbers", warnings, "warning"))
    subtitle = f"Simulated. The weights of seed {training.seed} are in {training.weights.name}."
    heading = f"Training {training.policy} on {training.scenario}"
    return write_page(training.folder, heading, answer, parts, subtitle=subtitle)
