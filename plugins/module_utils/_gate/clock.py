"""Squid's own look at the time. It refuses an expired opening whether or not anything has told it to."""

from __future__ import annotations

import re

from .._base.files import Entry
from .._model.rules import CLOCK
from .._systems.services.spec import HEADER
from . import store

# Squid's `time` ACL knows no dates. This needs nothing that a playbook could be replacing or removing.
PROGRAM = Entry(
    store.CONFIG / "clock.sh",
    f"""{HEADER}while read -r until rest; do
    if [ "$(/bin/date +%s)" -lt "$until" ]; then echo OK; else echo ERR; fi
done
""",
    secret=True,
)


def deadlines_in(config: str) -> set[int]:
    return set(map(int, re.findall(rf"^acl \S+ external {CLOCK} ([0-9]+)$", config, re.MULTILINE)))


def squid_line() -> str:
    # No answer is cached. Squid would exit if a helper that it had started unasked were to die young.
    options = "ttl=0 negative_ttl=0 cache=0 children-max=1 children-startup=0 children-idle=1 queue-size=65536"
    return f"external_acl_type {CLOCK} {options} %DATA /bin/sh {PROGRAM.path}"
