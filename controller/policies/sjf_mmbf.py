from controller.policies.fifo_mmbf import FifoMmbf


class SjfMmbf(FifoMmbf):
    """Min-min best fit, with the shortest job of a type first."""

    _shortest_first = True
