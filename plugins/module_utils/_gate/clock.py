"""Squid's own look at the time. It refuses an expired opening whether or not anything has told it to."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._base.files import Entry
from .._model.rules import CACHED_CLOCK, CLOCK, CLOCK_CACHE_SECONDS
from .._systems.services.spec import HEADER
from . import store

# Squid's `time` ACL knows no dates. This needs nothing that a playbook could be replacing or removing.
PROGRAM = Entry(
    store.CONFIG / "clock.sh",
    f"""{HEADER}while read -r channel until rest; do
    if [ "$(/bin/date +%s)" -lt "$until" ]; then echo "$channel OK"; else echo "$channel ERR"; fi
done
""",
    secret=True,
)


def deadlines_in(config: str) -> set[int]:
    return set(map(int, re.findall(rf"^acl \S+ external {CLOCK} ([0-9]+)$", config, re.MULTILINE)))


def squid_lines() -> Iterator[str]:
    # Squid would exit if a helper that it had started unasked died young. A reload strands the requests that are queued
    # for one, so all go to it at once.
    helper = f"children-max=1 children-startup=0 children-idle=1 concurrency=65536 %DATA /bin/sh {PROGRAM.path}"
    yield f"external_acl_type {CLOCK} ttl=0 negative_ttl=0 cache=0 {helper}"
    yield f"external_acl_type {CACHED_CLOCK} ttl={CLOCK_CACHE_SECONDS} negative_ttl={CLOCK_CACHE_SECONDS} {helper}"
