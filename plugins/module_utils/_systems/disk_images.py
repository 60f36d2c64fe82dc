"""An ext4 file system in a file, on a loop device. It bounds a tree on any Linux file system, which needs no quotas."""

from __future__ import annotations

import os
from pathlib import Path

from .._base.commands import run


def create(image: Path, size: int) -> None:
    """It takes no room until it is written or reserved."""
    image.touch(0o600, exist_ok=False)
    # Else btrfs puts each write in a new place, and a reservation means nothing. Others refuse the flag.
    run(["chattr", "+C", str(image)], check=False)
    os.truncate(image, size)
    # The usual ratio has too few inodes for node_modules.
    run(["mkfs.ext4", "-q", "-F", "-T", "default", "-b", "4096", "-i", "8192", "-m", "0", str(image)])


def reserved(image: Path) -> int:
    return image.stat().st_blocks * 512


def reserve(image: Path) -> None:
    """As far as the host has room. A write for which it has none would damage the file system in the image."""
    size = image.stat().st_size
    if reserved(image) < size:
        # Not os.posix_fallocate, which may write to the file.
        run(["fallocate", "--length", str(size), str(image)], check=False)


def mount(image: Path, place: Path) -> None:
    place.mkdir(0o700, exist_ok=True)
    run(["mount", "-t", "ext4", "-o", "loop,nosuid,nodev,errors=remount-ro", str(image), str(place)])


def unmount(place: Path) -> None:
    if os.path.ismount(place):
        run(["umount", str(place)])
    # This also takes it out of other mount namespaces, which would keep the loop device.
    if place.exists():
        place.rmdir()
