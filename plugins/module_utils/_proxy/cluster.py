"""A PostgreSQL cluster of our own. It has no TCP port, and only the proxy's account can reach its socket."""

from __future__ import annotations

import pwd
from pathlib import Path

from .._base import commands, disks, files, system
from .._base.changes import Run
from .._base.errors import KeylessError
from .._base.files import Entry
from .._systems.macos import homebrew
from .._systems.services import lifecycle
from .._systems.services.spec import HEADER, Service
from . import layout

PACKAGE = "postgresql|postgresql-18|postgresql-17|postgresql-16|postgresql-15|postgresql-14"
FORMULA = "postgresql@17|postgresql@18|postgresql@16|postgresql@15|postgresql@14"
DATA = layout.CLUSTER / "data"
ACCESS_RULES = layout.CONFIG / "pg_hba.conf"
DATABASE = "litellm"
URL = f"postgresql://{layout.PROXY}@localhost:5432/{DATABASE}?host={layout.CLUSTER}"
_WAL_SEGMENTS, _SEGMENT_MEGABYTES = 8, 16


def ensure(run: Run) -> None:
    layout.ensure_account(run, layout.POSTGRES)
    rules = f"{HEADER}local all {layout.POSTGRES} peer\nlocal {DATABASE} {layout.PROXY} peer\n"
    run.write([files.directory(layout.CLUSTER, 0o750, layout.POSTGRES, layout.PROXY), Entry(ACCESS_RULES, rules)])
    if not is_usable() and run.does(f"set up {DATA}"):
        make_usable()
    settings = ["listen_addresses=", f"unix_socket_directories={layout.CLUSTER}", f"hba_file={ACCESS_RULES}"]
    settings += ["port=5432", "timezone=UTC", *_settings_for_a_full_disk()]
    command = [str(program("postgres")), "-D", str(DATA), *(f"--{setting}" for setting in settings)]
    description = "The database of the keyless proxy"
    service = Service(layout.POSTGRES, command, layout.POSTGRES, description, watch=[ACCESS_RULES], stop_signal="INT")
    lifecycle.ensure(run, service)


def _settings_for_a_full_disk() -> list[str]:
    """PostgreSQL stops if it cannot make a WAL segment, or the file on replication that each checkpoint writes."""
    since_18 = ["max_active_replication_origins=0"] if int(version() or 0) >= 18 else []
    return [f"min_wal_size={_WAL_SEGMENTS * _SEGMENT_MEGABYTES}MB", "max_replication_slots=0", *since_18]


def reserve_wal(run: Run) -> None:
    """PostgreSQL reuses the segments of `min_wal_size`, but makes each only when it first needs it."""
    if len(list(DATA.glob("pg_wal/" + "[0-9A-F]" * 24))) >= _WAL_SEGMENTS - 1:
        return
    if DATA.exists() and disks.free_bytes(DATA) < (2 * _WAL_SEGMENTS * _SEGMENT_MEGABYTES) << 20:
        run.warn(f"The disk that holds {DATA} is nearly full. The proxy's database will stop if it fills.")
    elif run.does("reserve room for the database's WAL"):
        for _segment in range(_WAL_SEGMENTS):
            # A switch does nothing to a segment that is still empty.
            query("SELECT pg_logical_emit_message(false, 'keyless', ''), pg_switch_wal()")
        query("CHECKPOINT")


def version() -> str | None:
    """The major version that wrote the data, if there is any."""
    return (files.read_text(DATA / "PG_VERSION") or "").strip() or None


def program(name: str) -> Path:
    """From the data's own version or, for a new cluster, from the newest that is installed."""
    on_mac = system.NAME == "macos"

    def path(major: object) -> Path:
        return homebrew.prefix() / f"opt/postgresql@{major}/bin" if on_mac else Path(f"/usr/lib/postgresql/{major}/bin")

    written_by = version()
    if written_by is None:
        return next((path(major) for major in range(99, 12, -1) if (path(major) / "initdb").exists()), path("")) / name
    if not (path(written_by) / "postgres").exists():
        package = f"postgresql{'@' if on_mac else '-'}{written_by}"
        raise KeylessError(f"{DATA} was written by PostgreSQL {written_by}. Install {package}, or run pg_upgrade.")
    return path(written_by) / name


def is_usable() -> bool:
    try:
        return version() is not None and DATA.stat().st_uid == pwd.getpwnam(layout.POSTGRES).pw_uid
    except KeyError:
        return False


def make_usable() -> None:
    if version() is not None:
        commands.run(["chown", "-R", "-h", f"{layout.POSTGRES}:{layout.POSTGRES}", str(DATA)])
        return
    # An interrupted initdb must not look like a database.
    unfinished = layout.CLUSTER / "data.new"
    files.remove(unfinished)
    options = ["--encoding=UTF8", "--locale=C", "--auth=peer", "--data-checksums"]
    commands.run([str(program("initdb")), *options, str(unfinished)], **layout.as_account(layout.POSTGRES))
    unfinished.rename(DATA)


def hand_to_root() -> None:
    """Before its account goes, or the next account to get that number would own the data."""
    commands.run(["chown", "-R", "-h", "0:0", str(layout.CLUSTER)])
    layout.CLUSTER.chmod(0o700)


def is_accepting() -> bool:
    probe = [str(program("pg_isready")), "--host", str(layout.CLUSTER), "--port=5432", "--dbname=postgres"]
    return commands.run(probe, check=False, **layout.as_account(layout.POSTGRES)).returncode == 0


def has_database() -> bool:
    return bool(query(f"SELECT 1 FROM pg_database WHERE datname = '{DATABASE}'"))


def is_ready() -> bool:
    return is_usable() and is_accepting() and has_database()


def ensure_database() -> None:
    if not commands.wait_until(is_accepting, 60):
        raise KeylessError(f"PostgreSQL did not start. See {lifecycle.manager().log_hint(Service(layout.POSTGRES))}.")
    if not has_database():
        if not query(f"SELECT 1 FROM pg_roles WHERE rolname = '{layout.PROXY}'"):
            query(f'CREATE ROLE "{layout.PROXY}" LOGIN')
        query(f'CREATE DATABASE {DATABASE} OWNER "{layout.PROXY}"')


def query(statement: str, account: str = layout.POSTGRES, database: str = "postgres", check: bool = True) -> str:
    target = ["--host", str(layout.CLUSTER), "--port=5432", "--username", account, f"--dbname={database}"]
    psql = [str(program("psql")), "--no-psqlrc", "--tuples-only", "--no-align", *target, "--command", statement]
    return commands.run(psql, check=check, **layout.as_account(account)).stdout.strip()
