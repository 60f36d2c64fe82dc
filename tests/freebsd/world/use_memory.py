"""Ways to use memory, in a jail whose limit is 128M. The argument names one. None takes over 512M."""

import ctypes
import mmap
import os
import sys
import time

# Several times what the watchdog needs to measure a jail.
LINGER_SECONDS = 20
PIECE = 16 << 20


def protect(memory, size, protection):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mprotect(ctypes.c_void_p(memory), ctypes.c_size_t(size), protection) != 0:
        sys.exit(os.strerror(ctypes.get_errno()))


def mapped(size, protection):
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    return libc.mmap(None, ctypes.c_size_t(size), protection, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, ctypes.c_int64(0))


def reserve():
    memory = mapped(10 << 30, 0)
    protect(memory, 2 * PIECE, mmap.PROT_READ | mmap.PROT_WRITE)
    ctypes.memset(memory, 1, 2 * PIECE)


def grow():
    return [b"x" * PIECE for _piece in range(32)]


def grow_unseen():
    """Like a page in swap, one that cannot be read is not in the resident size."""
    for _piece in range(32):
        memory = mapped(PIECE, mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.memset(memory, 1, PIECE)
        protect(memory, PIECE, 0)


def shared_piece():
    descriptor = os.memfd_create("piece")
    os.ftruncate(descriptor, PIECE)
    memory = mmap.mmap(descriptor, PIECE)
    memory.write(b"x" * PIECE)
    return memory


def grow_shared():
    return [shared_piece() for _piece in range(32)]


def share():
    pieces = [b"x" * (2 * PIECE), shared_piece(), shared_piece()]
    for _child in range(5):
        if os.fork() == 0:
            for piece in pieces:
                piece.find(b"y", 0)
            time.sleep(LINGER_SECONDS)
            os._exit(0)
    sys.exit(any(os.wait()[1] for _child in range(5)))


held = globals()[sys.argv[1]]()
time.sleep(LINGER_SECONDS)
