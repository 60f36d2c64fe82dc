"""Apply LiteLLM's new migrations, and record them as `prisma migrate deploy` does, which needs a native engine.

Reads the database's URL from standard input, and prints the migrations' names. With --check, it changes nothing.
"""

from __future__ import annotations

import hashlib
import re
import sys
import time
import uuid
from importlib import resources
from pathlib import Path
from typing import Any

import psycopg  # type: ignore[import-not-found, unused-ignore]

MARK = "keyless.sandbox, format 1"
_PRISMA_LOCK = 72707369
_CREATE_HISTORY = f"""
CREATE TABLE _prisma_migrations (
    id VARCHAR(36) PRIMARY KEY NOT NULL,
    checksum VARCHAR(64) NOT NULL,
    finished_at TIMESTAMPTZ,
    migration_name VARCHAR(255) NOT NULL,
    logs TEXT,
    rolled_back_at TIMESTAMPTZ,
    started_at TIMESTAMPTZ NOT NULL DEFAULT now(),
    applied_steps_count INTEGER NOT NULL DEFAULT 0
);
COMMENT ON TABLE _prisma_migrations IS '{MARK}';
"""
_RECORD = """
INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at, applied_steps_count)
VALUES (%s, %s, %s, clock_timestamp(), 1)
"""


class Refusal(Exception):
    pass


def applied_migrations(database: Any) -> set[str] | None:
    """None for an empty database."""
    (mark,) = database.execute("SELECT obj_description(to_regclass('_prisma_migrations'), 'pg_class')").fetchone()
    if mark == MARK:
        done = "SELECT migration_name FROM _prisma_migrations WHERE finished_at IS NOT NULL AND rolled_back_at IS NULL"
        return {name for (name,) in database.execute(done)}
    if mark and mark.startswith("keyless.sandbox"):
        raise Refusal(f"it is marked {mark!r}, and this release reads {MARK!r}. Upgrade the collection.")
    if database.execute("SELECT 1 FROM pg_tables WHERE schemaname = current_schema()").fetchone():
        raise Refusal("it holds tables that this collection did not make. Give the proxy an empty database.")
    return None


def apply(database: Any, name: str, script: bytes) -> None:
    record = (str(uuid.uuid4()), hashlib.sha256(script).hexdigest(), name)
    if re.search(rb"(?im)^\s*(CREATE( UNIQUE)?|DROP) INDEX CONCURRENTLY", script):
        # PostgreSQL refuses these in a transaction. LiteLLM writes them so that they can be repeated.
        database.execute(script)
        database.execute(_RECORD, record)
        return
    with database.transaction():
        database.execute(script)
        database.execute(_RECORD, record)


def migrate(database: Any, directory: Path, check: bool) -> list[str]:
    shipped = {path.parent.name: path for path in directory.glob("*/migration.sql")}
    if not shipped:
        raise Refusal(f"{directory} holds no migrations.")
    # A statement that waited for the lock would deadlock with the holder's CREATE INDEX CONCURRENTLY.
    while not database.execute("SELECT pg_try_advisory_lock(%s)", [_PRISMA_LOCK]).fetchone()[0]:
        time.sleep(1)
    applied = applied_migrations(database)
    if applied and max(applied) > max(shipped):
        raise Refusal(f"a newer LiteLLM has migrated it ({max(applied)}). Upgrade the collection.")
    pending = sorted(set(shipped) - (applied or set()))
    if check:
        return pending
    if applied is None:
        database.execute(_CREATE_HISTORY)
    for name in pending:
        try:
            apply(database, name, shipped[name].read_bytes())
        except psycopg.Error as error:
            raise Refusal(f"the migration {name} failed, and the next run starts there: {error}") from error
    return pending


def main() -> None:
    directory = Path(str(resources.files("litellm_proxy_extras")), "migrations")
    try:
        with psycopg.connect(sys.stdin.read(), autocommit=True, connect_timeout=15) as database:
            print(*migrate(database, directory, "--check" in sys.argv), sep="\n")
    except (Refusal, psycopg.Error) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
