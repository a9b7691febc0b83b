"""Drops the packets of this network namespace, in both directions."""

from registry.shaping import find_device, run_tc

_DROP, _GO_ON = 2, 0xFFFFFFFF
_DIRECTIONS = {"ingress": 14, "egress": 16}
"""Where the far end's TCP port lies, counted from the frame's start less the IP header's length."""


def _program(port: int | None, offset: int) -> str:
    """Classic BPF, which needs no module for actions: many small kernels lack `gact`."""
    steps = [(0x06, 0, 0, _DROP)]
    if port is not None:
        is_tcp, far_port = [(0x30, 0, 0, 23), (0x15, 0, 4, 6)], [(0xB1, 0, 0, 14), (0x48, 0, 0, offset)]
        steps = [*is_tcp, *far_port, (0x15, 0, 1, port), *steps, (0x06, 0, 0, _GO_ON)]
    return ",".join([str(len(steps)), *(" ".join(map(str, step)) for step in steps)])


class Dropper:
    """Like the shaper, it refuses an interface that belongs to the host."""

    def __init__(self) -> None:
        self._device = find_device(None).name

    def drop(self, port: int | None = None) -> None:
        """All IPv4 packets, or those from and to servers on this TCP port, in place of what was dropped."""
        self.clear()
        filters = [
            f'filter add dev {self._device} {way} protocol ip bpf da bytecode "{_program(port, offset)}"'
            for way, offset in _DIRECTIONS.items()
        ]
        run_tc([f"qdisc add dev {self._device} clsact", *filters])

    def clear(self) -> None:
        run_tc([f"qdisc replace dev {self._device} clsact", f"qdisc del dev {self._device} clsact"])
