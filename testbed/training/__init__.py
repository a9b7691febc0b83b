"""Trains the learned policies in the simulator. Only `learner`, and the methods behind it, need JAX."""

from testbed.training.session import Training, train

__all__ = ["Training", "train"]
