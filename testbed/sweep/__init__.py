"""Policies × seeds × settings: planning the runs, spreading them over cores, and comparing them."""

from testbed.sweep.comparing import compare
from testbed.sweep.comparison import Comparison

__all__ = ["Comparison", "compare"]
