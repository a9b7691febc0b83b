"""The stack's life cycle: find it, bring it up, enlarge its pool, take it down."""

from testbed.stack.endpoints import Endpoints
from testbed.stack.life_cycle import down, ensure

__all__ = ["Endpoints", "down", "ensure"]
