"""A PostgreSQL cluster of our own. It has no TCP port, and only the proxy's account can reach its socket."""

from __future__ import annotations

import pwd
from pathlib import Path

from .._base import files
from .._base.commands import run, wait_until
from .._base.errors import KeylessError
from .._base.files import Entry
from .._systems.services import lifecycle
from .._systems.services.spec import HEADER, Service
from . import layout

DATA = layout.CLUSTER / "data"
ACCESS_RULES = layout.CONFIG / "pg_hba.conf"
_DATABASE = "litellm"
URL = f"postgresql://{layout.PROXY}@localhost:5432/{_DATABASE}?host={layout.CLUSTER}"


def entries() -> list[Entry]:
    rules = f"{HEADER}local all {layout.POSTGRES} peer\nlocal {_DATABASE} {layout.PROXY} peer\n"
    return [files.directory(layout.CLUSTER, 0o750, layout.POSTGRES, layout.PROXY), Entry(ACCESS_RULES, rules)]


def version() -> str | None:
    """The major version that wrote the data, if there is any."""
    return (files.read_text(DATA / "PG_VERSION") or "").strip() or None


def program(name: str) -> Path:
    """From the data's own version or, for a new cluster, from the newest that is installed."""
    platform = layout.platform()

    def path(major: object) -> Path:
        return platform.postgres_root / platform.postgres_bin.format(version=major)

    written_by = version()
    if written_by is None:
        return next((path(major) for major in range(99, 12, -1) if (path(major) / "initdb").exists()), path("")) / name
    if not (path(written_by) / "postgres").exists():
        package = platform.postgres_package.format(version=written_by)
        raise KeylessError(f"{DATA} was written by PostgreSQL {written_by}. Install {package}, or run pg_upgrade.")
    return path(written_by) / name


def command() -> list[str]:
    settings = ["listen_addresses=", f"unix_socket_directories={layout.CLUSTER}", f"hba_file={ACCESS_RULES}"]
    settings += ["port=5432", "timezone=UTC"]
    return [str(program("postgres")), "-D", str(DATA), *(f"--{setting}" for setting in settings)]


def is_usable() -> bool:
    try:
        return version() is not None and DATA.stat().st_uid == pwd.getpwnam(layout.POSTGRES).pw_uid
    except KeyError:
        return False


def make_usable() -> None:
    if version() is not None:
        run(["chown", "-R", "-h", f"{layout.POSTGRES}:{layout.POSTGRES}", str(DATA)])
        return
    # An interrupted initdb must not look like a database.
    unfinished = layout.CLUSTER / "data.new"
    files.remove(unfinished)
    options = ["--encoding=UTF8", "--locale=C", "--auth=peer", "--data-checksums"]
    run([str(program("initdb")), *options, str(unfinished)], **layout.as_account(layout.POSTGRES))
    unfinished.rename(DATA)


def hand_to_root() -> None:
    """Before its account goes, or the next account to get that number would own the data."""
    run(["chown", "-R", "-h", "0:0", str(layout.CLUSTER)])
    layout.CLUSTER.chmod(0o700)


def is_accepting() -> bool:
    probe = [str(program("pg_isready")), "--host", str(layout.CLUSTER), "--port=5432", "--dbname=postgres"]
    return run(probe, check=False, **layout.as_account(layout.POSTGRES)).returncode == 0


def wait_until_accepting() -> None:
    if not wait_until(is_accepting, 60):
        raise KeylessError(f"PostgreSQL did not start. See {lifecycle.manager().log_hint(Service(layout.POSTGRES))}.")


def has_database() -> bool:
    return bool(_query(f"SELECT 1 FROM pg_database WHERE datname = '{_DATABASE}'"))


def create_database() -> None:
    if not _query(f"SELECT 1 FROM pg_roles WHERE rolname = '{layout.PROXY}'"):
        _query(f'CREATE ROLE "{layout.PROXY}" LOGIN')
    _query(f'CREATE DATABASE {_DATABASE} OWNER "{layout.PROXY}"')


def _query(statement: str) -> str:
    target = ["--host", str(layout.CLUSTER), "--port=5432", "--username", layout.POSTGRES, "--dbname=postgres"]
    psql = [str(program("psql")), "--no-psqlrc", "--tuples-only", *target, "--command", statement]
    return run(psql, **layout.as_account(layout.POSTGRES)).stdout.strip()
