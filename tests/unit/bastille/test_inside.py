"""Templates and the jail's tree. jexec is a stand-in that runs its command here, on temporary files."""

import os
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import commands, trees
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import (
    inside,
    lifecycle,
    provision,
    templates,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.mounts import Mount
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille.spec import Jail, TemplateUse


@pytest.fixture
def jexec(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/jexec").write_text('#!/bin/sh\nshift 2\nexec "$@"\n')
    (tmp_path / "bin/jexec").chmod(0o755)
    monkeypatch.setattr(commands, "SYSTEM_PATH", f"{tmp_path}/bin:{commands.SYSTEM_PATH}")
    monkeypatch.setattr(provision, "RECEIPT", f"{tmp_path.resolve()}/db/receipt.json")


def load(library, text, name="t", **args):
    (library / name).mkdir(exist_ok=True)
    (library / name / "Bastillefile").write_bytes(text.encode())
    return templates.load(TemplateUse(name, args), library, {"JAIL_NAME": "alpha"})


def test_a_bastillefile_as_people_save_it(tmp_path):
    load(tmp_path, "ARG X=0\nSERVICE ${X} start", "inner")
    lines = [
        *("\ufeff# comment", "ARG PKGS=git", 'ARG NOTE="a b"', "", "  pkg\t${PKGS} \\", " bash"),
        *("SYSRC note=${NOTE}", "CMD echo ${JAIL_NAME} ${HOME}", "INCLUDE inner --arg X=${JAIL_NAME}"),
        *("TAGS a b", "LIMITS memoryuse 2G", "MOUNT /srv mnt/srv nullfs rw 0 0", "CONFIG set allow.mlock"),
    ]
    template = load(tmp_path, "\r\n".join(lines), PKGS="tmux gmake", NOTE='"; $(x)')
    assert [each.argv for each in template.commands] == [
        templates.install_command(["bash", "gmake", "tmux"]),
        ("sysrc", 'note="; $(x)'),
        ("sh", "-c", "echo alpha ${HOME}"),
        ("service", "alpha", "start"),
    ]
    assert (template.tags, template.limits) == (["a", "b"], {"memoryuse": 2 << 30})
    assert (template.mounts, template.parameters) == ([Mount("/srv", "/mnt/srv", "rw")], {"allow.mlock": ("true",)})


@pytest.mark.parametrize(
    "line",
    [
        "DESTROY",
        "RUN x",
        "CP root",
        "CP none /",
        "LIMITS memoryuse:deny=2G",
        "ARG+ X",
        "PKG ${X}",
        "INCLUDE t",
        'SYSRC "',
    ],
)
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(KeylessError, match="Bastillefile, line 2: "):
        load(tmp_path, f"CMD true\n{line}\n")


def test_an_unknown_argument_is_refused(tmp_path):
    with pytest.raises(KeylessError, match="declares no ARG Y"):
        load(tmp_path, "ARG X", Y="1")


def test_a_template_is_applied_once_per_content(jexec, tmp_path):
    (tmp_path / "t/files").mkdir(parents=True)
    source, out = tmp_path / "t/files/a b", tmp_path / "out"
    text = f'ARG X=1\nCP files/ {out}\nCMD echo ${{X}} >> {out}/log\nLIF "a line" {out}/lines\n'

    def apply(**args):
        loaded = [load(tmp_path, text, **args)]
        due = provision.is_due(Jail("alpha"), loaded, Path("/"), running=True)
        provision.apply(Jail("alpha"), loaded, Path("/"), restart=None)
        return due

    source.write_text("one")
    assert (apply(), apply()) == (True, False)
    os.utime(source, (0, 0))
    assert (apply(), apply(X="2"), apply()) == (False, True, True)
    source.write_text("two")
    assert apply()
    assert [(out / name).read_text() for name in ("a b", "log", "lines")] == ["two", "1\n2\n1\n1\n", "a line\n"]


def test_a_failed_template_stays_due_and_its_output_is_made_safe(jexec, tmp_path):
    loaded = [load(tmp_path, r"CMD printf '\033[2J'; exit 3")]
    with pytest.raises(KeylessError, match=r"line 1: .* status 3: \\x1b\[2J"):
        provision.apply(Jail("alpha"), loaded, Path("/"), restart=None)
    assert provision.is_due(Jail("alpha"), loaded, Path("/"), running=False)


def test_output_and_time_are_bounded(jexec):
    assert inside.run("alpha", ["cat"], stdin=b"x" * (3 << 20) + b"end") == "x" * ((1 << 20) - 3) + "end"
    assert inside.run("alpha", ["printenv", "A"], stdin=b"x" * (1 << 20), environment={"A": "b c"}) == "b c\n"
    with pytest.raises(KeylessError, match="was ended"):
        inside.run("alpha", ["sleep", "600"], timeout=0.1)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": 1, "packages": 1}', b"[" * 100000, b"\xff"])
def test_a_spoilt_receipt_is_an_empty_one(tmp_path, content):
    (tmp_path / "var/db").mkdir(parents=True)
    (tmp_path / provision.RECEIPT[1:]).write_bytes(content)
    assert provision.read_receipt(tmp_path) == provision.Receipt()


def test_no_link_in_the_tree_is_followed(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    for directory in (root, outside):
        directory.mkdir()
        (directory / "file").write_text(directory.name)
    (root / "dir-link").symlink_to(outside)
    (root / "file-link").symlink_to(outside / "file")
    (root / "dangling").symlink_to(outside / "new")
    os.mkfifo(root / "pipe")
    assert trees.read_file(root, "/file") == b"root"
    assert [trees.read_file(root, path) for path in ("/dir-link/file", "/file-link", "/pipe", "/none")] == [None] * 4
    for path in ("/dir-link", "/dir-link/new", "/dangling", "/file-link", "/../outside/new"):
        for is_file in (False, True):
            with pytest.raises(KeylessError):
                lifecycle.make_mount_point(root, path, is_file=is_file)
    assert [path.name for path in outside.iterdir()] == ["file"]
    lifecycle.make_mount_point(root, "/a/b")
    lifecycle.make_mount_point(root, "/a/c", is_file=True)
    assert ((root / "a/b").is_dir(), (root / "a/c").is_file()) == (True, True)
