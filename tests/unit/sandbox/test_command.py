"""The `keyless` command: its installation, its version and its verbs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.keyless.sandbox.plugins.action._host import library
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.commands import lasting_python
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import grammar
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import installation

from tests.unit.stored import golden

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def top(monkeypatch, tmp_path):
    for name, path in {"COMMAND": "keyless", "LIBRARY": "lib", "CURRENT": "lib/current"}.items():
        monkeypatch.setattr(installation, name, tmp_path / path)
    return tmp_path


def printing(word):
    return {"__init__.py": "", "_cli/__init__.py": "", "_cli/main.py": f"def main(words):\n    print({word!r})\n"}


def install(code, python=sys.executable, check_mode=False):
    return installation.install(code, python, Run(check_mode, pytest.fail))


def keyless(*words):
    return subprocess.run([installation.COMMAND, *words], capture_output=True, text=True, check=True).stdout.strip()


def copies():
    return {path.name for path in installation.LIBRARY.iterdir()} - {"current"}


def in_use():
    return os.readlink(installation.CURRENT)


def test_it_is_installed_once_and_not_in_a_dry_run(top):
    assert install(printing("one"), check_mode=True) and list(top.iterdir()) == []
    assert install(printing("one")) and keyless() == "one"
    assert not install(printing("one"))


def test_the_previous_copy_is_kept_and_older_ones_go():
    used = []
    for word in ("one", "two", "three", "two"):
        assert install(printing(word)) and keyless() == word
        used.append(in_use())
        assert copies() == set(used[-2:])


def test_at_every_step_the_command_is_wholly_the_old_one_or_the_new(monkeypatch):
    def code(word):
        main = "from . import word\ndef main(words):\n    print(%r, word.WORD)\n"
        return {**printing(""), "_cli/main.py": main % word, "_cli/word.py": f"WORD = {word!r}"}

    def replace_and_look(*paths, replace=os.replace):
        replace(*paths)
        seen.append(keyless())

    install(code("old"))
    seen = []
    monkeypatch.setattr(os, "replace", replace_and_look)
    install(code("new"))
    assert seen == sorted(seen, reverse=True) and set(seen) == {"old old", "new new"}


@pytest.mark.parametrize("damaged", ["keyless", "lib/current/keyless/_cli/main.py"])
def test_mending_the_copy_in_use_keeps_the_previous_one(top, damaged):
    install(printing("one"))
    install(printing("two"))
    before = copies()
    with (top / damaged).open("a") as file:
        file.write("damage")
    assert install(printing("two")) and keyless() == "two"
    assert copies() == before


@pytest.mark.parametrize("name", ["keyless-command.txt", "keyless-command-for-jails.txt"])
def test_the_first_release_is_upgraded_and_its_copy_goes_the_next_time(top, name):
    installation.COMMAND.write_text(golden.text(name))
    (top / "lib/keyless/_cli").mkdir(parents=True)
    assert install(printing("one")) and keyless() == "one"
    assert copies() == {"keyless", in_use()}
    install(printing("two"))
    assert "keyless" not in copies()


@pytest.mark.parametrize("content", [b"#!/bin/sh\necho mine\n", b"\x7fELF\xff\0"])
def test_anothers_command_is_neither_replaced_nor_removed(top, content):
    installation.COMMAND.write_bytes(content)
    with pytest.raises(KeylessError, match="was not made by this collection"):
        install(printing("one"))
    installation.uninstall(Run(False, pytest.fail))
    assert [path.read_bytes() for path in top.iterdir()] == [content]


def test_our_own_is_removed_whole(top):
    install(printing("one"))
    installation.uninstall(Run(False, pytest.fail))
    assert list(top.iterdir()) == []


@pytest.mark.parametrize("versioned", ["python3.11", "python3.13t"])
def test_a_jail_hosts_python_survives_a_minor_version(top, versioned):
    (top / versioned).touch()
    for link in ("python3", "python"):
        (top / link).symlink_to(versioned)
    assert {lasting_python(str(top / name)) for name in (versioned, "python3", "python")} == {str(top / "python3")}


def test_the_installed_command_tells_the_collections_version():
    install(library())
    assert keyless("--version") == f"keyless {yaml.safe_load((CHECKOUT / 'galaxy.yml').read_text())['version']}"


def test_every_verb_has_a_file_and_every_file_a_verb():
    assert sorted(grammar.VERBS) == sorted(
        path.stem.replace("_", "-") for path in (Path(grammar.__file__).parent / "verbs").glob("[!_]*.py")
    )
    assert all(grammar.parser_of(name).format_help() for name in grammar.VERBS)
