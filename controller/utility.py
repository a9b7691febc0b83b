"""What OJTS's paper pays for a request and for a job. Policies predict with it, and metrics score with it."""

from node_agent.player import INSTANT

JOB_TARGET = 300.0
"""Seconds within which a job earns its utility, which is as large."""


def request_utility(latency: float, target: float) -> int:
    """2 within the service's target, 1 within twice that, else -1."""
    return 2 if latency <= target + INSTANT else 1 if latency <= 2 * target + INSTANT else -1


def job_utility(latency: float) -> float:
    return JOB_TARGET if latency <= JOB_TARGET + INSTANT else 0.0
