"""Predicted against measured: running both clocks, and saying how far apart they are and why."""

from testbed.validation.errors import Validation
from testbed.validation.validating import validate

__all__ = ["Validation", "validate"]
