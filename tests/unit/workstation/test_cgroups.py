import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt import cgroups
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Limits

LIMITS = Limits(memory=1 << 30, processes=60)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Plain directories, in which no limit can take."""

    def with_(kind):
        monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
        monkeypatch.setattr(cgroups, "systemd_is_running", lambda: kind == "systemd")
        monkeypatch.setattr(cgroups.slices, "run", lambda argv: None)
        for controller in ("memory", "pids"):
            (tmp_path / controller).mkdir()
        if kind != "v1":
            (tmp_path / "cgroup.controllers").touch()

    return with_


@pytest.mark.parametrize("kind", ["v1", "v2", "systemd"])
def test_limits_that_the_kernel_does_not_show_stop_the_start(host, kind):
    host(kind)
    with pytest.raises(KeylessError, match=r"cannot be put in force .*pids\.max"):
        cgroups.prepare("a", LIMITS)
    assert cgroups.prepare("a", Limits()) == cgroups.Entrance()


@pytest.mark.parametrize(
    ("kind", "own", "other"),
    [
        ("v1", "8:pids:/\n4:memory:/keyless/sandbox-a\n", "8:pids:/keyless/sandbox-a\n4:memory:/\n"),
        ("v2", "0::/keyless/sandbox-a\n", "0::/keyless/sandbox-a-b\n"),
        (
            "systemd",
            "0::/keyless.slice/keyless-a.slice/run-p1-i2.scope\n",
            "0::/keyless.slice/keyless-a\\x2db.slice/run-p1-i2.scope\n",
        ),
    ],
)
def test_a_process_is_under_its_own_sandboxs_limit_alone(host, kind, own, other):
    host(kind)
    assert [cgroups.holds("a", "memory", membership) for membership in (own, other, "")] == [True, False, False]
