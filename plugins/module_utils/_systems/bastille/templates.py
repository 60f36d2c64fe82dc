"""Read a Bastillefile into settings for the host and commands for the inside of the jail.

`bastille template` is not used. Here no argument reaches a shell on the host, and files go in through the jail itself.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import shlex
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..._base import files
from ..._base.errors import KeylessError
from . import limits, mounts, spec
from .mounts import Mount
from .spec import TemplateUse

_COPY = (
    'set -e; stage=$(mktemp -d /tmp/template.XXXXXX); trap \'rm -rf "$stage"\' EXIT; tar -xpf - -C "$stage"; '
    'mkdir -p "$(dirname "$2")"; cp -a "$stage/$1" "$2"'
)
_ADD_LINE = 'mkdir -p "$(dirname "$2")" && { grep -qsxF -- "$1" "$2" || printf "%s\\n" "$1" >> "$2"; }'
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Command:
    """Runs as root in the jail. An empty argv restarts the jail."""

    where: str
    argv: tuple[str, ...]
    stdin: bytes = b""


@dataclass
class Template:
    src: str
    commands: list[Command] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)
    mounts: list[Mount] = field(default_factory=list)
    parameters: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        content = [(each.argv, hashlib.sha256(each.stdin).hexdigest()) for each in self.commands]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def install_command(packages: list[str]) -> tuple[str, ...]:
    return ("env", "ASSUME_ALWAYS_YES=yes", "pkg", "install", "-y", *packages)


def load(use: TemplateUse, library: Path, builtins: Mapping[str, str]) -> Template:
    """`library` is Bastille's template directory. `builtins` are JAIL_NAME and the like."""
    template = Template(use.src)
    _Reader(template, library, builtins, use, ()).read()
    return template


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """The number and text of each instruction, with continued lines joined."""
    pending, first = "", 1
    for number, line in enumerate([*re.split(r"\r?\n", text.removeprefix("\ufeff")), ""], start=1):
        first = first if pending else number
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip() and not pending.lstrip().startswith("#"):
                yield first, pending.strip()
            pending = ""


class _Reader:
    def __init__(
        self, template: Template, library: Path, builtins: Mapping[str, str], use: TemplateUse, outer: tuple[Path, ...]
    ) -> None:
        self.template, self.library, self.builtins, self.use = template, library, builtins, use
        self.directory = Path(os.path.realpath(library / use.src))
        self.chain = (*outer, self.directory)
        self.values = dict(builtins)
        self.where = ""

    def read(self) -> None:
        path = self.directory / "Bastillefile"
        if "://" in self.use.src:
            raise KeylessError(f"Fetch {self.use.src} with `bastille bootstrap`, and name it as PROJECT/TEMPLATE.")
        if self.directory in self.chain[:-1]:
            raise KeylessError(f"{path} includes itself.")
        text = files.read_text(path) if path.is_file() else None
        if text is None:
            raise KeylessError(f"There is no template {self.use.src}: {path} is missing.")
        for number, line in logical_lines(text):
            self.where = f"{path}, line {number}"
            verb, rest = [*line.split(None, 1), ""][:2]
            try:
                self._instruction(verb.upper(), rest)
            except (KeylessError, ValueError, OSError) as error:
                raise KeylessError(f"{self.where}: {error}") from error
        unknown = sorted(self.use.args.keys() - self.values.keys())
        if unknown:
            raise KeylessError(f"{path} declares no ARG {', '.join(unknown)}.")

    def _instruction(self, verb: str, rest: str) -> None:
        if verb in ("ARG", "ARG+"):
            name, _unused, default = rest.partition("=")
            self.values[name] = self.use.args.get(name, self._expand(default.replace('"', "")))
            if verb == "ARG+" and not self.values[name]:
                raise KeylessError(f"the argument {name} needs a value.")
        elif verb == "CMD":
            self._run("sh", "-c", self._expand(rest))
        else:
            for name in (name for name in _VARIABLE.findall(rest) if name not in self.values):
                raise KeylessError(f"no earlier ARG declares ${{{name}}}.")
            # Splitting comes first, so that a value is one word whatever it holds.
            words = [self._expand(word) for word in shlex.split(rest)]
            if not (self._inside(verb, words) or self._host(verb, words)):
                raise KeylessError(f"`{verb} {rest}` is not supported. The module's documentation lists what is.")

    def _inside(self, verb: str, words: list[str]) -> bool:
        if verb == "PKG":
            packages = spec.parse_packages(" ".join(words).split())
            if packages:
                self._run(*install_command(packages))
        elif verb in ("SYSRC", "SERVICE") and words:
            self._run(verb.lower(), *words)
        elif (verb in ("CP", "COPY") and len(words) == 2) or (verb == "OVERLAY" and len(words) == 1):
            self._copy(words[0], [*words, "/"][1])
        elif verb in ("LINE_IN_FILE", "LINEINFILE", "LIF") and len(words) == 2:
            self._run("sh", "-c", _ADD_LINE, "sh", words[0], _absolute(words[1]))
        elif verb == "RENDER" and len(words) == 1:
            escaped = {name: re.sub(r"([\\/&\n])", r"\\\1", value) for name, value in self.values.items()}
            edits = [word for name, value in escaped.items() for word in ("-e", f"s/\\${{{name}}}/{value}/g")]
            files = ("-name", ".git", "-prune", "-o", "-type", "f")
            self._run("find", _absolute(words[0]), *files, "-exec", "sed", "-i", "", *edits, "{}", "+")
        elif verb == "RESTART" and not words:
            self._run()
        elif verb == "INCLUDE" and len(words) % 2 == 1 and set(words[1::2]) <= {"--arg"}:
            arguments = {name: value for name, _unused, value in (word.partition("=") for word in words[2::2])}
            _Reader(self.template, self.library, self.builtins, TemplateUse(words[0], arguments), self.chain).read()
        else:
            return False
        return True

    def _host(self, verb: str, words: list[str]) -> bool:
        if verb in ("TAG", "TAGS", "LIMITS") and words[:1] == ["add"]:
            words = words[1:]
        if verb in ("TAG", "TAGS"):
            self.template.tags += spec.parse_tags(" ".join(words).replace(",", " ").split())
        elif verb == "LIMITS" and len(words) == 2:
            self.template.limits.update(limits.parse({words[0]: words[1]}))
        elif verb in ("MOUNT", "FSTAB") and (len(words) == 2 or words[2:4] in (["nullfs", "ro"], ["nullfs", "rw"])):
            mode = words[3] if len(words) > 2 else "ro"
            self.template.mounts += mounts.parse([{"src": words[0], "dest": _absolute(words[1]), "mode": mode}])
        elif verb == "CONFIG" and len(words) in (2, 3) and words[0] == "set":
            self.template.parameters.update(spec.parse_parameters({words[1]: "".join(words[2:] or ["true"])}))
        else:
            return False
        return True

    def _expand(self, text: str) -> str:
        return _VARIABLE.sub(lambda match: self.values.get(match[1], match[0]), text)

    def _run(self, *argv: str, stdin: bytes = b"") -> None:
        self.template.commands.append(Command(self.where, argv, stdin))

    def _copy(self, source: str, dest: str) -> None:
        path = Path(os.path.normpath(self.directory / source))
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            # Only the named path is resolved: /etc/resolv.conf is often a link.
            tar.add(os.path.realpath(path), path.name, filter=_anonymous)
        member = f"{path.name}/." if source.endswith(("/", "/.")) else path.name
        self._run("sh", "-c", _COPY, "sh", member, _absolute(dest), stdin=archive.getvalue())


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Owned by root and dated 2000, so that a fresh checkout of the same files has the same digest."""
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 946684800
    return member


def _absolute(path: str) -> str:
    return "/" + path.lstrip("/")
