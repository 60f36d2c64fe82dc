"""Install packages and apply templates, once per content."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._base import state, trees
from ..._base.errors import KeylessError, prefixed
from . import inside
from .spec import Jail
from .templates import Template, install_command

#: It lies in the jail, so that clones and rollbacks carry it along with what it describes.
RECEIPT = "/var/db/keyless-applied.json"


@dataclass
class Receipt:
    packages: set[str] = field(default_factory=set)
    #: The template that each applied digest came from.
    templates: dict[str, str] = field(default_factory=dict)


FORMAT: state.Format[Receipt] = state.Format(
    lambda receipt: {"packages": sorted(receipt.packages), "templates": receipt.templates},
    lambda stored: Receipt(set(map(str, stored["packages"])), {key: str(v) for key, v in stored["templates"].items()}),
)


def read_receipt(root: Path) -> Receipt:
    """A receipt that cannot be read is an empty one: the jail can spoil it, and must not block a run by that."""
    with contextlib.suppress(KeylessError, RecursionError):
        return FORMAT.parse(trees.read_file(root, RECEIPT) or b"", RECEIPT)
    return Receipt()


def is_due(wanted: Jail, templates: Sequence[Template], root: Path, *, running: bool) -> bool:
    if not wanted.packages and not templates:
        return False
    receipt = read_receipt(root)
    if not receipt.packages.issuperset(wanted.packages) or _unapplied(templates, receipt):
        return True
    return running and bool(missing_packages(wanted.name, wanted.packages))


def apply(wanted: Jail, templates: Sequence[Template], root: Path, restart: Callable[[], None]) -> None:
    """Do what is due in the running jail."""

    def execute(argv: Sequence[str], stdin: bytes = b"") -> None:
        environment, timeout = wanted.provision_environment, wanted.provision_timeout
        inside.run(wanted.name, argv, stdin=stdin, environment=environment, timeout=timeout)

    receipt = read_receipt(root)
    has_pkg = trees.read_file(root, "/usr/local/sbin/pkg", 1)
    missing = missing_packages(wanted.name, wanted.packages) if has_pkg else list(wanted.packages)
    if missing:
        execute(install_command(missing))
        missing = missing_packages(wanted.name, wanted.packages)
        if missing:
            raise KeylessError(f"pkg succeeded, yet these packages are not installed: {', '.join(missing)}")
    if not receipt.packages.issuperset(wanted.packages):
        receipt.packages.update(wanted.packages)
        _write_receipt(wanted.name, receipt)
    current = {each.digest for each in templates}
    for template in _unapplied(templates, receipt):
        for command in template.commands:
            with prefixed(f"{command.where}:"):
                if command.argv:
                    execute(command.argv, command.stdin)
                else:
                    restart()
        # Its older content is forgotten, so that going back to that applies it again.
        kept = {digest: src for digest, src in receipt.templates.items() if src != template.src or digest in current}
        receipt.templates = {**kept, template.digest: template.src}
        _write_receipt(wanted.name, receipt)


def _unapplied(templates: Sequence[Template], receipt: Receipt) -> list[Template]:
    return [each for each in templates if each.commands and each.digest not in receipt.templates]


def missing_packages(name: str, packages: Sequence[str]) -> list[str]:
    if not packages:
        return []
    # pkg exits 1 both when nothing is installed and when it has not been bootstrapped.
    listing = inside.run(name, ["sh", "-c", "pkg query -a '%n %o %n-%v' || test $? = 1"])
    return sorted(set(packages) - set(listing.split()))


def _write_receipt(name: str, receipt: Receipt) -> None:
    inside.write_file(name, RECEIPT, FORMAT.text(receipt).encode())
