"""A project of the operator's and its clone, with the real git on both sides."""

import os
import tempfile
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone

from tests.support.declaration import declared
from tests.support.exporting import sh

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can run git with its groups cleared.")


def project(place, script="", name="project"):
    """With one commit, of what the script has made."""
    top = Path(place, name).resolve()
    top.mkdir()
    sh(top, f"git init -qb main; echo hello > index.html\n{script}\ngit add -A; git commit -qm First")
    return top


def cloned(source, place=None, **workspace):
    """The clone, and the run's warnings as one text."""
    target = Path(tempfile.mkdtemp(prefix="clone", dir=place or source.parent)).resolve()
    sandbox = declared(workspace={"src": str(source), **workspace})
    return target, "\n".join(clone.fill(target, str(source), sandbox, (0, 0)))
