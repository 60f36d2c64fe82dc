"""Which files of /etc a sandbox on Linux gets."""

import hashlib
import os

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt import package_settings
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files

SHIPPED = b"caf\xe9\r\n"
NAMES = ("tool.d/a b", "tool.d/edited", "private", "closed/file", "link", "missing", "pip.conf", "apt/auth.conf")


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.setattr(files.Entry, "ids", lambda _entry: (os.getuid(), os.getgid()))
    etc, status = tmp_path / "etc", tmp_path / "status"
    for name in (*NAMES, "added"):
        files.write(files.Entry(etc / name, os.fsdecode(SHIPPED)))
    (etc / "tool.d/edited").write_text("token")
    (etc / "private").chmod(0o640)
    (etc / "closed").chmod(0o750)
    (etc / "missing").unlink()
    (etc / "link").unlink()
    (etc / "link").symlink_to("added")
    digest = hashlib.md5(SHIPPED).hexdigest()
    status.write_text("Package: tool\nConffiles:\n" + "".join(f" /etc/{name} {digest}\n" for name in NAMES))
    return lambda: package_settings.names(("*pip.conf", "apt"), etc, status, tmp_path / "copies")


def copies(tmp_path):
    return {path.name: path.read_bytes() for path in (tmp_path / "copies").rglob("*") if path.is_file()}


def test_only_what_is_public_and_as_shipped(names, tmp_path):
    assert names() == ["tool.d/a b"]
    assert copies(tmp_path) == {"a b": SHIPPED}


def test_a_later_edit_never_arrives_and_a_change_of_packages_is_followed(names, tmp_path):
    names()
    (tmp_path / "etc/tool.d/a b").write_text("token")
    (tmp_path / "etc/missing").write_bytes(SHIPPED)
    assert (names(), copies(tmp_path)) == (["tool.d/a b"], {"a b": SHIPPED})
    os.utime(tmp_path / "status", (1, 1))
    assert (names(), copies(tmp_path)) == (["missing"], {"missing": SHIPPED})
