"""The parts of a task that need no sandbox: its prompt, its turn, its transcript, its record and `notify`."""

import json
import os
import select
import time
from dataclasses import replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import grammar, prompts, task_reports
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import (
    dispatcher,
    notify,
    record,
    steps,
    transcript_file,
)

TASK = record.Task("alpha-1", "alpha", "alpha", "shell", "true", os.getuid(), "alpha-1", 100.0)


@pytest.fixture(autouse=True)
def _stored(monkeypatch, tmp_path):
    monkeypatch.setattr(record, "DIRECTORY", tmp_path / "tasks")
    monkeypatch.setattr(roots, "RUN", tmp_path / "run")
    record.save(TASK)


@pytest.mark.parametrize("data", [b"\xc3\xa9\nb", b"\xef\xbb\xbf\xc3\xa9\r\nb"])
def test_a_prompt_is_read_as_people_save_it(data):
    assert prompts.as_text(data, "It") == "é\nb"


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"\x89PNG", "not text in UTF-8"),
        ("é".encode("utf-16"), "not text in UTF-8"),
        (b"a\0b", r"control character \\x00"),
        pytest.param(b"a" * (prompts.MOST_BYTES + 1), "larger than 1 MB", id="large"),
    ],
)
def test_what_is_no_prompt_is_refused(data, said):
    with pytest.raises(KeylessError, match=said):
        prompts.as_text(data, "It")


def test_the_command_line():
    options = grammar.parse(["task", "alpha", "Fix", "--budget", "$.5", "it", "--", "--count"])[1]
    assert (options.prompt, options.command) == (["Fix", "it"], ["--count"])
    assert (options.budget, options.count, options.timeout, options.check) == (0.5, 1, 7200, None)


@pytest.mark.parametrize(
    "option", ["--count=0", "--count=101", "--budget=0", "--budget=inf", "--timeout=5", "--check="]
)
def test_a_bad_option_is_a_mistake_in_the_command_line(option):
    with pytest.raises(SystemExit, match="2"):
        grammar.parse(["task", "alpha", option, "x"])


def test_only_the_first_in_each_line_looks_for_a_place():
    def task(name, **fields):
        return replace(TASK, name=name, template=name.partition("-")[0], **fields)

    tasks = [
        *map(task, ("a-10", "a-9", "a-11", "a-8", "b-2", "b-1")),
        task("a-1", started=1.0, queued=1.0),
        task("a-2", outcome="done", queued=2.0),
    ]
    found = dispatcher.due(tasks, has_place="a-8".__eq__, is_cancelled="a-11".__eq__)
    assert sorted(found) == ["a-1", "a-11", "a-2", "a-8", "a-9", "b-1"]


def written(*pieces, output="text"):
    writer = transcript_file.Writer(TASK.name, output)
    for piece in pieces:
        writer.write(piece)
    writer.close()
    return transcript_file.path(TASK.name).read_text()


def test_a_transcript_has_whole_lines_however_they_arrive():
    assert written(b"a\xc3", b"\xa9\n\n\x1b]0;", b"b") == "aé\n\n\\x1b]0;b\n"


def test_a_full_transcript_keeps_its_start_and_its_end(monkeypatch):
    monkeypatch.setattr(transcript_file, "MOST_BYTES", 100)
    monkeypatch.setattr(transcript_file, "END_BYTES", 52)
    lines = written(*(b"%04d\n" % number for number in range(1000))).splitlines()
    assert lines[:20] + lines[21:] == [f"{number:04}" for number in (*range(20), *range(990, 1000))]
    assert "4,848 bytes of output are left out" in lines[20]


def test_a_line_without_end_takes_little_room():
    text = written(*[b"x" * 65536] * 100, b"\nnext\n")
    assert text.endswith("x (cut)\nnext\n") and len(text) < 70000


def test_an_update_keeps_other_changes_and_revives_nothing():
    for text in ("late", "late"):
        record.add_warning(TASK.name, text)
    assert record.update(TASK.name, outcome="done") == replace(TASK, outcome="done", warnings=("late",))
    for name in ("alpha-2", "../tasks/alpha-1", ".", ""):
        with pytest.raises(KeylessError, match="There is no task"):
            record.update(name, outcome="done")
    assert [each.name for each in record.every().tasks] == [TASK.name]


def test_the_table_shows_hostile_text_as_text(capsys):
    result = record.Result(files={"a": "added"}, insertions=3, unsaved=("\x1b[2J\nforged",))
    task = replace(TASK, prompt="\x1b]0;a\nb", started=1.0, ended=3725.0, outcome="done", result=result)
    task_reports.report([task], as_json=False)
    _heading, row, note = capsys.readouterr().out.splitlines()
    assert row.split() == ["alpha-1", "done", "1h02m", "?", "?", "1", "+3", "-0", "0", "0", "\\x1b]0;a", "b"]
    assert note.endswith("\\x1b[2J\\x0aforged")


def test_each_outcome_has_a_status_of_its_own():
    assert sorted(task_reports.STATUSES) == sorted(record.Outcome.__args__)
    assert len({*task_reports.STATUSES.values(), 2, 125}) == len(task_reports.STATUSES) + 2


def test_a_step_gives_back_its_answer_its_error_or_its_death():
    def fails():
        raise KeylessError("no")

    assert steps.Step(lambda: 5).result() == 5
    with pytest.raises(KeylessError, match="no"):
        steps.Step(fails).result()
    step = steps.Step(lambda: time.sleep(600))
    assert not select.select([step], [], [], 0)[0]
    step.kill()
    with pytest.raises(steps.Killed):
        step.result()


@pytest.fixture
def notifier(monkeypatch):
    """Of a command. It also returns the list of its warnings."""

    def make(command):
        monkeypatch.setattr(notify, "_declared", lambda _template: command)
        monkeypatch.setattr(os, "initgroups", lambda *_account: None)
        warnings = []
        return notify.Notifier(warnings.append), warnings

    return make


def test_a_flood_of_refusals_starts_few_commands(notifier, tmp_path):
    telling, warnings = notifier(f"cat > {tmp_path}/$$.told")
    for number in range(200):
        telling.refused(TASK.name, f"$(id){number // 2}:443")
    telling.finish()
    hosts = sorted(json.loads(path.read_text())["host"] for path in tmp_path.glob("*.told"))
    assert (hosts, warnings) == (sorted(f"$(id){number}:443" for number in range(notify.MOST_HOSTS)), [])


def test_a_command_that_hangs_is_killed_and_reported(notifier, monkeypatch):
    monkeypatch.setattr(notify, "SECONDS", 0)
    telling, warnings = notifier("sleep 600")
    telling.ended(replace(TASK, prompt="x" * prompts.MOST_BYTES))
    telling.finish()
    assert warnings == ["The notify command did not end within 0 seconds."]
