"""The jailed processes and the memory that they hold, read from the kernel without starting a program.

The layouts are those of sys/user.h on 64-bit machines. They are part of FreeBSD's stable ABI.
"""

from __future__ import annotations

import errno
import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..._base.errors import KeylessError
from . import syscalls

# kinfo_proc: its size, pid, address space, resident pages, command and jail.
_PROCESS = struct.Struct("=i68xi180xQq175x20s125xi492x")
# kinfo_vmentry: its size, type and start, the object's resident pages and references, and an anonymous one's handle.
_MAPPING = struct.Struct("=iiQ36xi4xi24xQ40x")
# kinfo_vmobject: its size, resident pages, the object behind it, its handle and swapped pages.
_OBJECT = struct.Struct("=i36xQ16xQQ48xI28x")
_SWAP_BACKED = 3


class Process(NamedTuple):
    pid: int
    jid: int
    #: The sandbox's own text.
    program: str
    reserved: int
    resident: int


class Block(NamedTuple):
    """Memory that no file holds. After a fork, parent and child have one block behind their own."""

    size: int
    behind: int = 0


#: The bytes in each block that a process holds, by something that tells the block from others.
Holding = dict[object, int]


def jailed_processes() -> list[Process]:
    table = syscalls.read_table("kern.proc.proc")
    if table and struct.unpack_from("i", table)[0] != _PROCESS.size:
        raise KeylessError("This kernel describes its processes in an unknown way. Sandboxes need a 64-bit host.")
    return [
        Process(pid, jid, program.partition(b"\0")[0].decode(errors="replace"), reserved, pages * mmap.PAGESIZE)
        for _size, pid, reserved, pages, program, jid in _PROCESS.iter_unpack(table)
        if jid
    ]


def holdings(processes: Iterable[Process]) -> dict[int, Holding]:
    """By pid. A page counts whether it is in memory or in swap, and a mere reservation does not."""
    maps = {}
    for process in processes:
        try:
            maps[process.pid] = syscalls.read_table("kern.proc.vmmap", process.pid)
        except OSError as error:
            # It has ended, or is starting another program.
            if error.errno not in (errno.ESRCH, errno.EBUSY):
                raise
    # Last, so that a handle that has been given out again leads to a new block, and not to a stranger's full one.
    blocks = parse_blocks(syscalls.read_table("vm.swap_objects")) if maps else {}
    return {pid: holding(pid, table, blocks) for pid, table in maps.items()}


def total(held: Iterable[Holding]) -> int:
    """What several processes share counts once."""
    return sum({block: size for each in held for block, size in each.items()}.values())


def parse_blocks(table: bytes) -> dict[int, Block]:
    return {
        handle: Block((resident + swapped) * mmap.PAGESIZE, behind)
        for resident, behind, handle, swapped in _records(table, _OBJECT)
        if handle
    }


def holding(pid: int, table: bytes, blocks: Mapping[int, Block]) -> Holding:
    held: Holding = {}
    for kind, start, resident, references, handle in _records(table, _MAPPING):
        if kind == _SWAP_BACKED and not handle:
            # Shared memory has no handle, so each mapping bears its share. One reference is the object's descriptor.
            held[pid, start] = resident * mmap.PAGESIZE // max(references - 1, 1)
        while handle in blocks and handle not in held:
            held[handle], handle = blocks[handle]
    return held


def _records(table: bytes, layout: struct.Struct) -> Iterator[list[int]]:
    """Each begins with its own size."""
    start = 0
    while start < len(table):
        size, *fields = layout.unpack_from(table, start)
        yield fields
        start += size
