"""The options, the inventory variable, and replies that a snippet may have forged."""

import os

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import system
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import grammar
from ansible_collections.keyless.sandbox.plugins.module_utils._eval import engines, supervisor
from ansible_collections.keyless.sandbox.plugins.module_utils._eval.request import Limits
from ansible_collections.keyless.sandbox.plugins.module_utils._systems import software

from tests.support.declaration import host_with


def options(*words):
    return grammar.parse(["eval", "--engine", "deno", *words])[1]


def test_sizes_and_seconds():
    parsed = options("--memory", "2 GiB", "--max-input", "64k", "--timeout", "0.5")
    assert (parsed.memory, parsed.max_input, parsed.timeout) == (2 << 30, 65536, 0.5)


@pytest.mark.parametrize(
    "word", ["--memory=512", "--memory=0M", "--max-input=99G", "--timeout=0", "--timeout=nan", "--timeout=1m"]
)
def test_a_bad_limit_is_named(word, capsys):
    with pytest.raises(SystemExit):
        options(word)
    assert "{}: {!r} is not".format(*word.split("=")) in capsys.readouterr().err


@pytest.mark.parametrize(
    "reply",
    [b"", b"[]", b'{"error": 1}', b'{"limit": "x"}', b'{"result": NaN}', b'{"result": 1e999}', b"\xff"],
)
def test_a_malformed_reply_is_a_failure(reply):
    assert supervisor.read_reply(reply, Limits())["error"].startswith("The result cannot be read")


@pytest.mark.parametrize("build", [lambda size: b"[" * size + b"]" * size, lambda size: b"9" * size])
def test_a_result_may_be_neither_endlessly_deep_nor_long(build):
    assert supervisor.read_reply(b'{"result": %s}' % build(50), Limits())["ok"]
    assert not supervisor.read_reply(b'{"result": %s}' % build(400_000), Limits())["ok"]


def test_a_marker_may_arrive_in_pieces():
    transcript = supervisor.Transcript(b"<m>")
    for byte in b"noise<m>printed<m>{}":
        transcript.add(bytes([byte]))
    assert transcript.has_started and transcript.parts() == (b"noise", b"printed", b"{}")


def test_an_engine_that_does_not_start_is_not_the_snippets_failure():
    broken = engines.Engine("deno", ["/bin/sh", "-c", "echo no namespaces; exit 3"], {}, {})
    with pytest.raises(KeylessError, match=r"deno did not start: its process ended with status 3\. no namespaces"):
        supervisor.evaluate(broken, b"x" * 500_000, Limits())


def test_memory_is_read_alike_from_ps(monkeypatch):
    from_proc = supervisor.resident(os.getpid())
    monkeypatch.setattr(system, "NAME", "macos")
    assert supervisor.resident(os.getpid()) == pytest.approx(from_proc, rel=0.5)


def test_on_a_mac_only_the_engines_files_are_granted(monkeypatch):
    monkeypatch.setattr(system, "NAME", "macos")
    program, option, profile = engines.confinement(["/opt/keyless/tools/deno"])
    assert (program, option) == ("/usr/bin/sandbox-exec", "-p")
    assert '"/opt/keyless/tools/deno"' in profile and "(deny default" in profile and "localhost" not in profile


def test_the_variable_takes_the_engines_of_the_system():
    assert list(host_with(sandbox_eval_engines="deno, Pyodide").host.npm_projects) == ["srt", "deno", "pyodide"]
    assert host_with(sandbox_eval_engines="capsicum", backends=("jail",)).problems == []
    assert "capsicum needs FreeBSD" in host_with(sandbox_eval_engines="capsicum").problems[0]
    assert "Did you mean 'pyodide'" in host_with(sandbox_eval_engines="piodide").problems[0]


def test_a_jail_host_installs_only_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(system, "NAME", "freebsd")
    monkeypatch.setattr(software.roots, "TOOLS", tmp_path)
    monkeypatch.setattr(software.pkg, "find_program", {"npm": "/usr/local/bin/npm"}.get)

    def predicted(*names):
        run = Run(True, pytest.fail)
        host = host_with(sandbox_eval_engines=names, backends=("jail",)).host
        software.install(run, packages=host.packages, npm_projects=host.npm_projects)
        return run.changes

    assert predicted("capsicum") == []
    assert predicted("pyodide") == ["install deno", f"install {tmp_path}/pyodide"]
