"""The one network of every actor and critic. `xp` is numpy when it decides and jax.numpy when it learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

Array = Any
"""Of either library."""
Parameters = Mapping[str, Array]


def gru_cell(xp: ModuleType, parameters: Parameters, name: str, x: Array, state: Array) -> Array:
    """The new state. The gates lie in PyTorch's order: reset, update, candidate."""
    size = state.shape[-1]
    new = x @ parameters[name + ".input"] + parameters[name + ".input_bias"]
    old = state @ parameters[name + ".state"] + parameters[name + ".state_bias"]
    # The logistic function, in a form that cannot overflow.
    gates = 0.5 + 0.5 * xp.tanh(0.5 * (new[..., : 2 * size] + old[..., : 2 * size]))
    candidate = xp.tanh(new[..., 2 * size :] + gates[..., :size] * old[..., 2 * size :])
    return candidate + gates[..., size:] * (state - candidate)


@dataclass(frozen=True)
class Network:
    """GRU layers, if any; then dense layers; then a linear output."""

    dense: tuple[int, ...]
    recurrent: tuple[int, ...] = ()
    leak: float = 0.01
    """The rectifier's slope below zero."""
    per_node: bool = False
    """The input has a row per node. The same weights score each, from the row and how it differs from the
    mean row, so the number of nodes is free."""

    def shapes(self, inputs: int, outputs: int) -> dict[str, tuple[int, ...]]:
        if self.per_node:
            inputs, outputs = 2 * inputs, 1
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, size in enumerate(self.recurrent):
            for part, rows in (("input", inputs), ("state", size)):
                shapes[f"gru{layer}.{part}"] = rows, 3 * size
                shapes[f"gru{layer}.{part}_bias"] = (3 * size,)
            inputs = size
        for layer, size in enumerate((*self.dense, outputs)):
            shapes[f"dense{layer}"], shapes[f"dense{layer}.bias"] = (inputs, size), (size,)
            inputs = size
        return shapes

    def initial(self, rng: np.random.Generator, inputs: int, outputs: int) -> dict[str, Array]:
        """Weights that keep the signal's size from layer to layer, but start the outputs near zero."""
        parameters = {}
        for name, shape in self.shapes(inputs, outputs).items():
            gain = 0.0 if len(shape) == 1 else 0.1 if name == f"dense{len(self.dense)}" else 1.0
            parameters[name] = rng.normal(0, gain / shape[0] ** 0.5, shape).astype(np.float32)
        return parameters

    def blank_memory(self) -> Array:
        return np.zeros(sum(self.recurrent), np.float32)

    def __call__(
        self, xp: ModuleType, parameters: Parameters, x: Array, memory: Array = None
    ) -> tuple[Array, Array]:
        """The outputs, and the GRU layers' states end to end. Any leading axes are a batch."""
        if self.per_node:
            x = xp.concatenate([x, x - x.sum(-2, keepdims=True) / x.shape[-2]], -1)
        if self.recurrent:
            states, start = [], 0
            for layer, size in enumerate(self.recurrent):
                x = gru_cell(xp, parameters, f"gru{layer}", x, memory[..., start : start + size])
                states.append(x)
                start += size
            memory = xp.concatenate(states, -1)
        for layer in range(len(self.dense) + 1):
            if layer:
                x = xp.maximum(x, self.leak * x)
            x = x @ parameters[f"dense{layer}"] + parameters[f"dense{layer}.bias"]
        return x[..., 0] if self.per_node else x, memory
