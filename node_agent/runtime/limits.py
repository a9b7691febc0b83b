"""What the kernel can enforce. Pure, so that a scenario can be checked before it runs."""

# The kernel's bounds on CPU bandwidth control, in seconds.
_LEAST_QUOTA = 0.001
_LONGEST_PERIOD = 1.0

# Work arrives a quota at a time, so a burn is off by up to a period: keep it short (Docker's is 0.1 s).
_TASK_PERIOD = 0.01
_PERIODS_IN_A_BURN = 20

# Each core draws on a quota in slices of 5 ms. A node's has several, so one core cannot starve another.
_NODE_QUOTA = 0.02
_NODE_PERIOD = 0.05

LEAST_CPU = _LEAST_QUOTA / _LONGEST_PERIOD
"""Cores. A smaller quota is raised to this."""

LEAST_MEMORY = 2 * 2**20
"""Bytes in which a holding or burning task, or a small command, is sure to run."""

MOST_LAYERS = 500
"""Distinct layers in one image: overlayfs's limit."""

MOST_PROCESSES = 2048
"""Processes and threads in one container."""

OUTPUT_BYTES = 8192
"""How much of the end of a container's output is kept."""


def task_period(cpu: float) -> float:
    """Seconds between refills of a task's quota of `cpu` cores."""
    return max(_TASK_PERIOD, _LEAST_QUOTA / max(cpu, LEAST_CPU))


def node_period(cpu: float) -> float:
    """Seconds between refills of a node's quota of `cpu` cores."""
    return min(_LONGEST_PERIOD, max(_NODE_PERIOD, _NODE_QUOTA / max(cpu, LEAST_CPU)))


def least_burn_seconds(cpu: float) -> float:
    """The shortest burn (work ÷ cpu) whose length a quota of `cpu` cores sets to about 5%."""
    return _PERIODS_IN_A_BURN * (task_period(cpu) if cpu else _TASK_PERIOD)
