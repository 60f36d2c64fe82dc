"""What the gate is to be. The host keeps it, so that `keyless` can apply and explain it without a playbook."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Optional

from .._base import files, records, state
from .._base.errors import KeylessError
from .._base.records import Json, pick
from .._model.egress import Destination
from .._model.host import GateSettings, Upstream
from .._model.sandbox import Access
from . import store

#: Its key file holds the password of Squid's reports. No sandbox can have this name.
MANAGER = "_manager"

_FILE = store.STATE / "wanted.json"


@dataclass(frozen=True)
class Jails:
    """On a jail host: the gate's address, each caller's, and the callers that are no sandboxes, with their lists."""

    gate: str
    addresses: Mapping[str, str]
    others: Mapping[str, tuple[Destination, ...]]


@dataclass(frozen=True)
class Wanted:
    #: None of them is absent.
    sandboxes: tuple[Access, ...]
    upstream: Optional[Upstream]
    settings: GateSettings
    jails: Optional[Jails] = None

    @property
    def aliases(self) -> dict[str, str]:
        """A stopped sandbox keeps its key, blocked, and with it its spend."""
        keyed = self.sandboxes if self.upstream else ()
        return {MANAGER: "", **{each.name: self.settings.alias_prefix + each.name for each in keyed}}

    @property
    def names(self) -> list[str]:
        return sorted(each.name for each in self.sandboxes)

    def sandbox(self, name: str) -> Access:
        for each in self.sandboxes:
            if each.name == name:
                return each
        raise KeylessError(f"The gate does not know {name}. Run site.yml, or the role gate.")

    def entry(self) -> files.Entry:
        return FORMAT.entry(_FILE, self)


def _encode(wanted: Wanted) -> Json:
    sandboxes = sorted(wanted.sandboxes, key=lambda each: each.name)
    return {
        "sandboxes": [pick(each, "name", "state", "egress", "presets", "models", "budget") for each in sandboxes],
        **pick(wanted, "upstream", "jails"),
        **pick(wanted.settings, "alias_prefix", "base_port", "dns_servers", "log_megabytes", "logs_kept"),
        "rotate": [],
    }


FORMAT = state.Format(_encode, lambda stored: records.from_json(Wanted, {**stored, "settings": stored}))


def load() -> Wanted:
    wanted = FORMAT.load(_FILE)
    if wanted is None:
        raise KeylessError("The gate is not set up on this host. Run site.yml, or the role gate.")
    return wanted


def last_certificate() -> str:
    """The proxy's, as it was last declared. The file that Squid reads may have been changed by hand."""
    try:
        upstream = load().upstream
    except KeylessError:
        # A damaged record must not hold up a withdrawal, and that writes it anew.
        return ""
    return upstream.certificate if upstream else ""
