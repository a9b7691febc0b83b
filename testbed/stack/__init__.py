"""The stack's life cycle: find it, bring it up, enlarge its pool, take it down."""

from testbed.stack.endpoints import Endpoints, broker_of
from testbed.stack.life_cycle import down, ensure

__all__ = ["Endpoints", "broker_of", "down", "ensure"]
