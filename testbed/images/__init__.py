"""Real images: mirroring them into the stack's registry, and describing them as a scenario's images."""

from testbed.images.catalogue import export_images, look_up, mirrored_images
from testbed.images.mirroring import mirror_images

__all__ = ["export_images", "look_up", "mirror_images", "mirrored_images"]
