"""Runs tasks in real containers: overlayfs for the root, crun for confinement, cgroups for quotas."""

from node_agent.runtime.limits import (
    LEAST_CPU,
    LEAST_MEMORY,
    MOST_LAYERS,
    least_burn_seconds,
)
from node_agent.runtime.runtime import Runtime
from node_agent.runtime.service import Service
from node_agent.runtime.spec import Burn, Command, ContainerSpec, Exit, Hold

__all__ = [
    "LEAST_CPU",
    "LEAST_MEMORY",
    "MOST_LAYERS",
    "Burn",
    "Command",
    "ContainerSpec",
    "Exit",
    "Hold",
    "Runtime",
    "Service",
    "least_burn_seconds",
]
