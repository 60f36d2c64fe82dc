"""A host that `keyless allow` has opened for a while."""

from collections.abc import Iterable
from dataclasses import dataclass

from .egress import Destination

#: `keyless allow` opens none of them: a call that went there directly would be under no budget.
PROVIDERS = ("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com")


@dataclass(frozen=True, order=True)
class Opening:
    #: The one that was named. A template's opening is its copies' too.
    sandbox: str
    destination: Destination
    #: In seconds since 1970. From then on it is not in force.
    until: int
    #: Who opened it.
    user: str = ""


def in_force(openings: Iterable[Opening], now: float) -> tuple[Opening, ...]:
    return tuple(each for each in openings if now < each.until)


def deadlines(openings: Iterable[Opening]) -> dict[Destination, int]:
    """A copy and its template may have opened the same host. The later end counts."""
    return {each.destination: each.until for each in sorted(openings, key=lambda each: each.until)}
