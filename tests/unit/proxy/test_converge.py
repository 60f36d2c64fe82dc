from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import cluster, database, layout
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy.release import Release

SHIPPED = ["1_first", "2_Add a name with spaces"]


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Its migrate.py fails, and quotes the URL as libpq can."""
    for name in SHIPPED:
        script = tmp_path / "venv/lib/python3.12/site-packages/litellm_proxy_extras/migrations" / name / "migration.sql"
        script.parent.mkdir(parents=True)
        script.touch()
    (tmp_path / "venv/bin").mkdir()
    (tmp_path / "venv/bin/python").symlink_to("/bin/sh")
    (tmp_path / "migrate.py").write_text("cat >&2; echo ' SECRET%21 SECRET!' >&2; exit 1")
    monkeypatch.setattr(layout, "as_account", lambda name: {})
    monkeypatch.setattr(cluster, "ensure_database", lambda: None)
    return Release(tmp_path)


def test_migrate_py_does_not_start_for_a_current_database(release, monkeypatch):
    monkeypatch.setattr(cluster, "query", lambda *words, **options: "\n".join(SHIPPED))
    database.migrate(Run(False, print), release, "")


@pytest.mark.parametrize("applied", [[], SHIPPED[:1], [*SHIPPED, "3_newer"]])
def test_migrate_py_judges_any_other(release, monkeypatch, applied):
    monkeypatch.setattr(cluster, "query", lambda *words, **options: "\n".join(applied))
    with pytest.raises(KeylessError, match="cannot be used"):
        database.migrate(Run(False, print), release, "")


def test_the_short_cut_asks_what_migrate_py_asks():
    source = (Path(__file__).parents[3] / "roles/keyless_proxy/files/litellm/migrate.py").read_text()
    query, condition = database._APPLIED.strip().splitlines()
    assert f'"{query}"' in source
    assert 'MARK = "{}"'.format(condition.split("'")[-2]) in source


def test_a_failure_shows_no_password(release):
    with pytest.raises(KeylessError, match="keyless_proxy_database_url") as failure:
        database.migrate(Run(False, print), release, "postgresql://u:SECRET%21@h/d")
    assert "SECRET" not in str(failure.value)
