"""A stack's fixed costs, as `testbed calibrate` stores them, and as the simulator takes them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import fmean

import msgspec

from node_agent.player import Costs
from testbed.result import read_json, write_json
from workloads.errors import InputError
from workloads.scenario import Scale, Scenario

FORMAT = 1
_DURATIONS = ("dispatch", "pull", "layer", "start", "start_gap", "request", "overrun", "stop", "report")


@dataclass(frozen=True)
class Calibration:
    stack: str
    """The machine that it was measured on."""
    kinds: dict[str, Costs]
    """Real seconds and bytes, by kind of node: each host of a lab, or `local` for a laptop's replicas."""
    reasons: tuple[str, ...] = ()
    """Why the probes' timings are suspect, if they are."""

    def save(self, path: str | Path) -> None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            write_json(Path(path), {"format": FORMAT} | asdict(self))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    @classmethod
    def load(cls, source: "str | Path | Calibration") -> "Calibration":
        if isinstance(source, Calibration):
            return source
        try:
            calibration = msgspec.convert(read_json(Path(source), "a calibration", FORMAT), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{source} is not a calibration: {error}") from None
        if not calibration.kinds:
            raise InputError(f"{source} has no kinds of node; make it again with `testbed calibrate`")
        for kind, costs in calibration.kinds.items():
            for name, value in asdict(costs).items():
                if not (value > 0 if name in ("link_factor", "unpack_rate", "cpu_speed") else value >= 0):
                    raise InputError(f"{source}: kinds.{kind}.{name} cannot be {value}")
        return calibration

    def costs(self, scenario: Scenario, kinds: Mapping[str, str] | None = None) -> list[Costs]:
        """Each node's costs in the scenario's units. `kinds` says, by node, what played it.

        A node that is bound to no host could be played by any, and gets the mean over all kinds.
        """
        known = self.kinds.values()
        mean = Costs(**{f.name: fmean(getattr(costs, f.name) for costs in known) for f in fields(Costs)})
        found = []
        for node in scenario.nodes:
            kind = (kinds or {}).get(node.name, node.host)
            if kind is not None and kind not in self.kinds:
                raise InputError(
                    f'the calibration knows {", ".join(self.kinds)}, but node "{node.name}" is played by '
                    f'"{kind}"; run `testbed calibrate` on this stack'
                )
            found.append(_scaled(mean if kind is None else self.kinds[kind], scenario.scale))
        return found


def _scaled(real: Costs, scale: Scale) -> Costs:
    """Fixed costs do not shrink with a scale, so in the scenario's units they grow."""
    values = asdict(real)
    values |= {name: values[name] / scale.time for name in _DURATIONS}
    values |= {name: values[name] / scale.size for name in ("least_layer", "header")}
    values["unpack_rate"] /= scale.rate(1)
    return Costs(**values)
