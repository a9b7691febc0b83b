"""Stacks layers into a container's root filesystem."""

import os
from collections.abc import Sequence
from pathlib import Path

from node_agent.runtime import kernel
from node_agent.runtime.limits import MOST_LAYERS
from node_agent.runtime.spec import StartError
from node_agent.stacking import prepare_stack


def mount_root(layers: Sequence[Path], writable: Path) -> Path:
    """Mount the layers (base first) under the working directory, with changes going to `writable`."""
    root, upper, work = Path("root").absolute(), writable / "upper", writable / "work"
    for directory in (root, upper, work):
        directory.mkdir()
    upper.chmod(0o755)
    if gone := [str(layer) for layer in layers if not layer.is_dir()]:
        raise StartError(f"the layer {gone[0]} is missing")
    stack = prepare_stack(layers, upper)
    if len(stack) > MOST_LAYERS:
        raise StartError(f"the image has {len(stack)} layers and the kernel stacks {MOST_LAYERS}: merge some")
    # Mount options must fit in a page, so every directory gets a short name without commas or colons.
    lower = {str(number): layer for number, layer in enumerate(stack or [root])}
    for name, directory in {**lower, "u": upper, "w": work}.items():
        os.symlink(directory, name)
    # Layers are shared between mounts and deleted soon after, so no option may tie a mount to them.
    options = f"lowerdir={':'.join(lower)},upperdir=u,workdir=w,index=off,metacopy=off"
    # Unless it is volatile (Linux 5.10), unmounting syncs the whole disk under the upper layer.
    kernel.mount("overlay", root, kernel.MS_NODEV, f"{options},volatile")
    # Through a link there, an image could put a program of its own in the place of busybox.
    for name in ("dev", "proc", "sys"):
        if (root / name).is_symlink():
            raise StartError(f"/{name} in the image is a symbolic link: make it a directory")
    return root
