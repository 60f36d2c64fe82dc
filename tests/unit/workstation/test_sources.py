import os
import resource
import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone, sources

from tests.support.declaration import declared


@pytest.fixture
def top(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "WRITABLE_RECORD", tmp_path / "record.json")
    for name in ("project/docs", "private"):
        (tmp_path / name).mkdir(parents=True)
    return tmp_path.resolve()


def problems_of_a_mount(path, *others):
    sandbox = declared(mounts={"src": str(path), "dest": "/mnt/docs"})
    return sources.problems(sandbox, sources.survey([sandbox, *others]), cloned=True)


def test_a_link_that_a_sandbox_could_have_made_is_refused_at_any_hop_and_for_good(top):
    writer = declared(workspace={"src": str(top / "project"), "mode": "rw"})
    (top / "shortcut").symlink_to("project/docs")
    assert problems_of_a_mount(top / "shortcut", writer) == []
    sources.WRITABLE_RECORD.write_text(sources.survey([writer]).record()[0].text)

    (top / "project/docs").rmdir()
    (top / "project/docs").symlink_to("../private")
    for path in ("shortcut", "project/docs"):
        assert "a sandbox may have made" in problems_of_a_mount(top / path)[0]
    assert problems_of_a_mount(top / "private") == []


def test_a_loop_of_links_is_reported(top):
    (top / "loop").symlink_to("loop")
    assert "is not a directory" in problems_of_a_mount(top / "loop")[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can run git with its groups cleared.")
def test_a_clone_warns_of_secrets_that_came_along(top):
    script = """
        git init -q; echo secret > .env; echo token > .npmrc; git add .env
        git -c user.name=a -c user.email=a@b commit -qm First; git rm -q --cached .env
        git -c user.name=a -c user.email=a@b commit -qm Second
    """
    subprocess.run(["sh", "-ec", script], cwd=top / "project", check=True)
    sandbox = declared(workspace={"src": str(top / "project"), "exclude": ".env"})
    in_history, copied = clone.fill(top / "private", str(top / "project"), sandbox, (0, 0))
    assert in_history.endswith("excluded files: ['.env']")
    assert copied.endswith("were copied: ['.npmrc']")


@pytest.mark.parametrize("descriptors", [256, 4096])
def test_a_very_deep_tree_can_be_removed(top, descriptors):
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=top / "private", check=True)
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(descriptors, before[1]), before[1]))
    try:
        files.remove(top / "private")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert not (top / "private").exists()
