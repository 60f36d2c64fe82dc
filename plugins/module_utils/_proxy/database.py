"""Bring LiteLLM's database up to date. One that holds someone else's tables is refused."""

from __future__ import annotations

from urllib.parse import unquote, urlsplit

from .._base import commands
from .._base.changes import Run
from .._base.errors import KeylessError
from . import cluster, layout
from .release import Release, python_environment

_CHANGE = "apply the database's new migrations"
# What migrate.py counts as applied.
_APPLIED = """
SELECT migration_name FROM _prisma_migrations WHERE finished_at IS NOT NULL AND rolled_back_at IS NULL
AND obj_description('_prisma_migrations'::regclass, 'pg_class') = 'keyless.sandbox, format 1'
"""


def migrate(run: Run, release: Release, url: str) -> None:
    """An empty `url` means the role's own cluster."""
    script = release.root / "migrate.py"
    if run.check_mode and not (script.exists() and (url or cluster.is_ready())):
        run.does(_CHANGE)
        return
    if not url:
        if _is_current(release):
            return
        cluster.ensure_database()
    result = commands.run(
        [str(release.python), str(script), *(["--check"] if run.check_mode else [])],
        stdin=url or cluster.URL,
        env=python_environment(),
        check=False,
        **layout.as_account(layout.PROXY),
    )
    if result.returncode != 0:
        name = "The database in keyless_proxy_database_url" if url else f"The database in {cluster.DATA}"
        raise KeylessError(f"{name} cannot be used: {_masked(result.stderr, url).strip()[-2000:]}")
    if names := result.stdout.strip().splitlines():
        run.does(_CHANGE)
        run.diffs.append({"before": "", "after": "".join(f"migration {name}\n" for name in names)})


def _is_current(release: Release) -> bool:
    """psql tells this in a fraction of the time that migrate.py takes to start. In any doubt, that runs."""
    scripts = release.root.glob("venv/lib/python*/site-packages/litellm_proxy_extras/migrations/*/migration.sql")
    # A name may hold spaces.
    applied = cluster.query(_APPLIED, layout.PROXY, cluster.DATABASE, check=False).splitlines()
    return bool(applied) and set(applied) == {script.parent.name for script in scripts}


def _masked(text: str, url: str) -> str:
    """libpq quotes the part of a URL that it cannot read."""
    password = urlsplit(url).password or ""
    for secret in filter(None, (url, password, unquote(password))):
        text = text.replace(secret, "********")
    return text
