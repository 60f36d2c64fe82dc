"""What `keyless diff` lists, and what it only counts."""

import shutil

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.changes import change_lines
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.backend import Change
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import checkout, clutter, compare

from tests.support.exporting import Project, sh

START = r"""
printf 'node_modules/\r\n*.log\r\n' > .gitignore; mkdir src; echo 1 | tee src/app.js > kept.log; git add -f kept.log
"""
INSTALL = (
    "mkdir -p node_modules/a; for n in $(seq 29); do echo > node_modules/a/$n; done; echo > node_modules/.gitignore"
)
COUNT = "and what git ignores: node_modules/ (files: 30; --all lists them)"


def listed(project, work):
    sh(project.now, work)
    changes = compare.compare(project.before, project.now, "workspace")
    target = checkout.of(str(project.source), project.baseline)
    lines = change_lines(changes, clutter.among(changes, project.baseline, project.before, project.now, target))
    return [line.strip() for line in lines[1:] if "git's objects" not in line]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, START)


def test_an_install_and_one_edit(project):
    assert listed(project, f"{INSTALL}; echo 2 > src/app.js") == ["M src/app.js", COUNT]
    assert len(change_lines(compare.compare(project.before, project.now, "workspace"))) == 32


def test_the_rules_of_the_repository_around_the_workspace_count(tmp_path):
    assert listed(Project(tmp_path, START, "src"), f"{INSTALL}; echo 2 > app.js") == ["M app.js", COUNT]


@pytest.mark.parametrize(
    ("work", "lines"),
    [
        ("echo 2 > kept.log; git rm -q --cached kept.log", ["M kept.log"]),
        ("echo 2 > new.log; git add -f new.log", ["A new.log"]),
        ("echo '*' >> .gitignore; echo 2 | tee src/app.js > src/x", ["M .gitignore", "M src/app.js", "A src/x"]),
        ("echo '*' > src/.gitignore; echo > src/x", ["A src/.gitignore", "A src/x"]),
        ("mkdir x; echo '*' > x/.gitignore; echo > x/y", ["A x/.gitignore", "A x/y"]),
        ("mkdir -p .git/info; echo x > .git/info/exclude; echo > x", ["A .git/info/exclude", "A x"]),
        ("mkdir -p .git/hooks; echo > .git/hooks/a.log", ["A .git/hooks/a.log"]),
        ("echo 2 > kept.log; echo > new.log; echo junk > .git/index", ["M kept.log", "A new.log"]),
        ("echo '!new.log' >> .gitignore; echo > new.log", ["M .gitignore", "A new.log"]),
    ],
)
def test_the_agent_cannot_turn_a_change_into_a_count(project, work, lines):
    assert [line.replace("M .git/", "A .git/") for line in listed(project, work)] == lines


def test_a_rule_of_the_agents_hides_nothing_after_a_snapshot_either(project):
    sh(project.now, "echo x >> .gitignore; git commit -qam Tidy")
    project.before = shutil.copytree(project.now, project.now.with_name("later"))
    assert listed(project, f"echo > x; {INSTALL}") == ["A x", COUNT]


def test_a_large_directory_under_a_new_rule_has_a_line_of_its_own(project):
    work = "mkdir src/.venv; cd src/.venv; echo '*' > .gitignore; touch $(seq 20)"
    assert listed(project, work) == [
        "A src/.venv/  (files: 21, which only a new rule has git ignore; --all lists them)"
    ]


def test_names_in_the_count_are_made_safe(project):
    assert listed(project, r"echo > $(printf 'a\033.log')")[0].startswith(r"and what git ignores: a\x1b.log (files: 1")


def test_caches_in_the_home_are_counted():
    changes = [Change("home", "added", "file", path) for path in (".npm/_cacache/a", ".npm/_logs/b", ".npmrc")]
    lines = change_lines(changes, clutter.Clutter({}, {}, clutter.in_home(changes)))
    assert lines == ["home:", "  A .npmrc", "  and caches: .npm/ (files: 2; --all lists them)"]
