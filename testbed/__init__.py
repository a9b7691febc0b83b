"""Run container scheduling policies on real layer pulls, simulate them, and compare the two."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "AgentPolicy": "controller.learning.agent",
    "CachedLayer": "node_agent.rules",
    "Calibration": "testbed.calibration",
    "Cluster": "controller.cluster",
    "Comparison": "testbed.sweep",
    "Completion": "controller.policy",
    "Environment": "testbed.environment",
    "Eviction": "controller.policy",
    "Forecast": "controller.forecast",
    "Image": "workloads.model",
    "InputError": "workloads.errors",
    "Node": "workloads.model",
    "NodeView": "controller.cluster",
    "Placement": "controller.policy",
    "PlatformError": "workloads.errors",
    "Policy": "controller.policy",
    "Result": "testbed.result",
    "Scenario": "workloads.scenario",
    "Task": "workloads.model",
    "Training": "testbed.training",
    "Validation": "testbed.validation",
    "calibrate": "testbed.probes",
    "check_policy": "testbed.check",
    "compare": "testbed.sweep",
    "export_images": "testbed.images",
    "load_scenario": "testbed.scenario_file",
    "lower_bounds": "testbed.bounds",
    "mirror_images": "testbed.images",
    "mirrored_images": "testbed.images",
    "reproduce": "testbed.reproduction",
    "run": "testbed.real",
    "simulate": "testbed.simulation",
    "train": "testbed.training",
    "validate": "testbed.validation",
    "violations": "testbed.invariants",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from controller.cluster import Cluster as Cluster
    from controller.cluster import NodeView as NodeView
    from controller.forecast import Forecast as Forecast
    from controller.learning.agent import AgentPolicy as AgentPolicy
    from controller.policy import Completion as Completion
    from controller.policy import Eviction as Eviction
    from controller.policy import Placement as Placement
    from controller.policy import Policy as Policy
    from node_agent.rules import CachedLayer as CachedLayer
    from testbed.bounds import lower_bounds as lower_bounds
    from testbed.calibration import Calibration as Calibration
    from testbed.check import check_policy as check_policy
    from testbed.environment import Environment as Environment
    from testbed.images import export_images as export_images
    from testbed.images import mirror_images as mirror_images
    from testbed.images import mirrored_images as mirrored_images
    from testbed.invariants import violations as violations
    from testbed.probes import calibrate as calibrate
    from testbed.real import run as run
    from testbed.reproduction import reproduce as reproduce
    from testbed.result import Result as Result
    from testbed.scenario_file import load_scenario as load_scenario
    from testbed.simulation import simulate as simulate
    from testbed.sweep import Comparison as Comparison
    from testbed.sweep import compare as compare
    from testbed.training import Training as Training
    from testbed.training import train as train
    from testbed.validation import Validation as Validation
    from testbed.validation import validate as validate
    from workloads.errors import InputError as InputError
    from workloads.errors import PlatformError as PlatformError
    from workloads.model import Image as Image
    from workloads.model import Node as Node
    from workloads.model import Task as Task
    from workloads.scenario import Scenario as Scenario


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'testbed' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
