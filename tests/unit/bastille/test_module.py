import fcntl

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.aggregate_options import expand
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._base.locks import host_lock
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import config, spec
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs import datasets
from ansible_collections.keyless.sandbox.plugins.modules.bastille_jail import JAIL

DEFAULTS = {name: option.get("default") for name, option in JAIL.items()}


def test_entries_inherit_what_they_leave_out():
    link = {"mode": "routed", "address": "10.0.0.1", "gateway": None, "interface": None}
    entries = [{"name": "a"}, {"name": "b", "state": "started", "tags": [], "mounts": [{"src": "/a", "dest": "/b"}]}]
    params = {**DEFAULTS, "state": "stopped", "tags": ["x"], "network": link, "aggregate": entries}
    first, second = map(spec.parse, expand(params, JAIL))
    assert (first.state, first.tags, first.mounts, first.network.gateway) == ("stopped", ["x"], None, "10.0.0.0")
    assert (second.state, second.tags, second.mounts[0].mode) == ("started", [], "ro")
    with pytest.raises(KeylessError, match=r"aggregate\[1\]: .*limit"):
        expand({**params, "aggregate": [{"name": "a"}, {"name": "b", "limit": {}}]}, JAIL)


def test_the_lock_excludes_others_and_not_its_holder(monkeypatch, tmp_path):
    monkeypatch.setattr(roots, "RUN", tmp_path)
    with host_lock(), host_lock(), (tmp_path / "host.lock").open() as other, pytest.raises(BlockingIOError):
        fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
    with (tmp_path / "host.lock").open() as other:
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_bastille_conf_is_read_as_the_shell_reads_it(monkeypatch, tmp_path):
    (tmp_path / "bastille").write_text("BASTILLE_VERSION=1.4.4\n")
    paths = "".join(
        f'bastille_{name}dir="${{top}}/{name}"  ## note\n' for name in ("jails", "releases", "templates", "logs")
    )
    (tmp_path / "conf").write_text(
        f"top=/b\n{paths}bastille_zfs_enable=Yes\nbastille_zfs_zpool=z\nbastille_zfs_prefix=p"
    )
    monkeypatch.setattr(config, "find_program", lambda name: str(tmp_path / name))
    monkeypatch.setattr(config, "CONFIG_FILE", tmp_path / "conf")
    monkeypatch.setattr(datasets, "pools", lambda: {"z": "/alt"})
    assert (str(config.read().root("a")), config.read().dataset("a")) == ("/alt/b/jails/a/root", "z/p/jails/a")
    monkeypatch.setattr(datasets, "pools", dict)
    with pytest.raises(KeylessError, match="no such pool"):
        config.read()
