"""Tests a user's policy or eviction rule before it is trusted with an experiment."""

from testbed.check.checking import check_policy
from testbed.check.trial import Finding

__all__ = ["Finding", "check_policy"]
