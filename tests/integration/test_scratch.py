"""The places in memory that a sandbox can write are bounded, with no limit declared."""

import json
import os

import pytest

from tests.support.deployment import inside

pytestmark = pytest.mark.without_proxy

LOOK = """
import errno, json, multiprocessing, os

def refusal(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]

def reserve(place, size):
    with open(f"{place}/reserved", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)

rows = [line.split() for line in open("/proc/mounts")]
in_memory = {row[1] for row in rows if row[2] == "tmpfs"}
found = {place: os.statvfs(place) for place in in_memory if os.path.isdir(place) and os.access(place, os.W_OK)}
multiprocessing.Lock()
print(json.dumps({
    place: [each.f_blocks * each.f_frsize, each.f_files, refusal(lambda: reserve(place, 1 << 20)),
            refusal(lambda: reserve(place, each.f_blocks * each.f_frsize + 1))]
    for place, each in found.items()
}))
"""


def test_tmp_and_dev_shm_hold_an_eighth_of_the_hosts_memory_and_nothing_else_is_writable():
    eighth = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8
    bounded = [pytest.approx(eighth, rel=0.001), eighth // 4096, None, "ENOSPC"]
    assert json.loads(inside("gemini", 'python3 -c "$1"', LOOK)) == {"/tmp": bounded, "/dev/shm": bounded}
