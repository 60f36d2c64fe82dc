"""The benchmark's table."""

from dataclasses import dataclass
from statistics import median

HEADING = "| Measure | Result | Target | Met | From |\n| --- | --- | --- | --- | --- |"


@dataclass
class Row:
    measure: str
    result: str
    target: str
    met: bool
    source: str

    @classmethod
    def ratio(cls, measure, ours, theirs, target, note="", holds=True):
        source = ", ".join(filter(None, [f"{ours:.3g} s against {theirs:.3g} s", note]))
        return cls(measure, f"{ours / theirs:.3g}x", f"at most {target}x", holds and ours / theirs <= target, source)

    def __str__(self):
        return f"| {self.measure} | {self.result} | {self.target} | {'yes' if self.met else '**no**'} | {self.source} |"


def side_by_side(ours, theirs, rounds):
    """Each one's median. After a round to warm up they take turns, so that a change in load hits both."""
    pairs = [(ours(), theirs()) for _round in range(rounds + 1)][1:]
    return tuple(median(side) for side in zip(*pairs))
