"""Field types for scenario settings: quantities with units, and quantities that may be drawn at random."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

from workloads import units
from workloads.errors import InputError, closest

Parser = Callable[[object], float]
LAWS = ("uniform", "choice", "exponential", "lognormal", "pareto")


@dataclass(frozen=True)
class Draw:
    """A constant or a distribution. Call it with a random generator for one value."""

    sample: Callable[[Random], float]
    mean: float

    def __call__(self, rng: Random) -> float:
        return self.sample(rng)


def _law(name: str, given: Any, parse: Parser, shape: float | None) -> Draw:
    if (shape is None) == (name in ("lognormal", "pareto")):
        raise InputError(f"{name} {'needs a' if shape is None else 'takes no'} shape")
    if name in ("uniform", "choice"):
        if not isinstance(given, list | tuple) or not given or (name == "uniform" and len(given) != 2):
            raise InputError("write {uniform: [least, most]} or {choice: [one, another, …]}")
        values = [parse(value) for value in given]
        mean = sum(values) / len(values)
        if name == "choice":
            return Draw(lambda rng: rng.choice(values), mean)
        if values[0] > values[1]:
            raise InputError(f"uniform: {given[0]} is above {given[1]}")
        return Draw(lambda rng: rng.uniform(*values), mean)
    mean = parse(given)
    if shape is None:
        return Draw(lambda rng: mean * rng.expovariate(1), mean)
    if name == "lognormal":
        return Draw(lambda rng: mean * math.exp(rng.gauss(-(shape**2) / 2, shape)), mean)
    if not 0 < shape < 1:
        raise InputError("a pareto shape lies between 0 and 1; from 1 up there is no mean")
    return Draw(lambda rng: mean * (1 - shape) * (1 - rng.random()) ** -shape, mean)


def draw(value: object, parse: Parser) -> Draw:
    """Reads `5 MB`, `{uniform: [1 MB, 9 MB]}` or `{pareto: 4, shape: 0.7, step: 1}`."""
    if isinstance(value, Draw):
        return value
    if not isinstance(value, dict):
        constant = parse(value)
        return Draw(lambda rng: constant, constant)
    for key in value:
        if key not in (*LAWS, "shape", "step"):
            raise InputError(f'unknown key "{key}"{closest(str(key), LAWS)}; use {", ".join(LAWS)}')
    laws = [law for law in LAWS if law in value]
    if len(laws) != 1:
        raise InputError(f"give exactly one of {', '.join(LAWS)}")
    law = _law(laws[0], value[laws[0]], parse, units.number(value["shape"]) if "shape" in value else None)
    if "step" not in value:
        return law
    step = _positive(parse(value["step"]))

    def stepped(drawn: float) -> float:
        return round(math.ceil(drawn / step - 1e-9) * step, 9)

    # Rounding up raises the mean, which a workload's `load` relies on. The rise is below one step, so a
    # fixed sample finds it well even under a heavy tail.
    fixed = Random(0)
    rise = fmean(stepped(drawn) - drawn for drawn in (law(fixed) for _ in range(2000)))
    return Draw(lambda rng: stepped(law(rng)), law.mean + rise)


def _positive(value: float) -> float:
    if value <= 0:
        raise InputError("must be above zero")
    return value


def _reading(parse: Parser) -> PlainValidator:
    return PlainValidator(lambda value: parse(value))


def _drawing(parse: Parser) -> PlainValidator:
    return PlainValidator(lambda value: draw(value, parse))


_SCALAR = {"type": ["number", "string"]}
_LIST = {"type": "array", "items": _SCALAR}
_KEYS = dict.fromkeys((*LAWS, "shape", "step"), _SCALAR) | {"uniform": _LIST, "choice": _LIST}
_ONE = WithJsonSchema(_SCALAR)
_ANY = WithJsonSchema(
    {"anyOf": [_SCALAR, {"type": "object", "properties": _KEYS, "additionalProperties": False}]}
)

Number = Annotated[float, _reading(units.number), _ONE]
Seconds = Annotated[float, _reading(units.seconds), _ONE]
Cores = Annotated[float, _reading(units.cores), _ONE]
Size = Annotated[int, _reading(units.size), _ONE]
Rate = Annotated[float, _reading(units.rate), AfterValidator(_positive), _ONE]
Fraction = Annotated[float, _reading(units.fraction), _ONE]
Amount = Annotated[float, _reading(units.amount), _ONE]
Positive = Annotated[Number, AfterValidator(_positive)]
Period = Annotated[Seconds, AfterValidator(_positive)]

NumberDraw = Annotated[Draw, _drawing(units.number), _ANY]
SecondsDraw = Annotated[Draw, _drawing(units.seconds), _ANY]
CoresDraw = Annotated[Draw, _drawing(units.cores), _ANY]
SizeDraw = Annotated[Draw, _drawing(units.size), _ANY]
RateDraw = Annotated[Draw, _drawing(lambda value: _positive(units.rate(value))), _ANY]


def default(value: object) -> Any:
    """A field's default as a user would write it; validation turns it into the field's type."""
    return value
