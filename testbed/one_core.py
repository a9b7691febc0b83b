"""Keeps numerical libraries from spreading small sums over threads, which only adds CPU time."""

import os


def use_one_core() -> None:
    """Takes effect on JAX and numpy if they are not loaded yet. The user's own settings stay."""
    for name in ("PJRT_NPROC", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
