"""`keyless here` as ordinary users run it: through the real sudo, with a rule for that one command."""

import json
import os
import pwd
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.deployment import WORK, inside, keyless, site
from tests.support.terminal import Terminal

TOP = Path("/srv/here")
ANN, BOB, TEAM = "keyless-ann", "keyless-bob", "keyless-team"
SECRET = "not-for-this-user"
PLAIN = {"name": "plain", "agent": "shell", "models": [], "copies": 3}
PARTICULAR = {
    **PLAIN,
    "name": "particular",
    "workspace": {"src": f"{TOP}/own", "exclude": ["*.pem"]},
    "setup": ["cp recipe built"],
    "mounts": [{"src": f"{TOP}/docs", "dest": "/mnt/docs"}],
}
COMMIT = "git init -qb main; git add -A; git -c user.name=A -c user.email=a@keyless.invalid commit -qm First"


def attempt(user, directory, script):
    account = pwd.getpwnam(user)
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=directory,
        env={"HOME": account.pw_dir, "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"},
        user=user,
        group=account.pw_gid,
        extra_groups=os.getgrouplist(user, account.pw_gid),
        umask=0o022,
        input="",
        capture_output=True,
        text=True,
        timeout=300,
    )


def run(user, directory, script):
    done = attempt(user, directory, script)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def project(name, script="true"):
    (TOP / name).mkdir()
    shutil.chown(TOP / name, ANN, ANN)
    run(ANN, TOP / name, f"mkdir api; echo hello | tee index.html api/main.py; {script}")
    return TOP / name


def roots(path, mode, group="root"):
    path.write_text(SECRET if group == "root" else "for the team\n")
    shutil.chown(path, "root", group)
    path.chmod(mode)


def copies():
    entries = (json.loads(path.read_text()) for path in Path("/var/lib/keyless/copies").glob("[!.]*.json"))
    return sorted(each["name"] for each in entries if each["template"] in ("plain", "particular"))


@pytest.fixture(scope="module", autouse=True)
def users():
    script = f"groupadd {TEAM}; useradd -mU -G {TEAM} {ANN}; useradd -mU {BOB}; mkdir -m 711 {TOP}"
    subprocess.run(["sh", "-ec", script], check=True)
    rule = Path("/etc/sudoers.d/keyless-here")
    rule.write_text(f"{ANN},{BOB} ALL=(root) NOPASSWD: /usr/local/bin/keyless\n")
    try:
        project("own", "echo ours > recipe")
        project("docs")
        site(PLAIN)
        yield
    finally:
        rule.unlink()
        site(*({**PLAIN, "name": name, "state": "absent", "discard": True} for name in ("plain", "particular")))
        subprocess.run(["sh", "-ec", f"userdel -r {ANN}; userdel -r {BOB}; groupdel {TEAM}; rm -r {TOP}"], check=True)


@pytest.fixture(autouse=True)
def without_copies():
    yield
    for name in copies():
        assert keyless("rm", name, "--yes").returncode == 0


def test_a_directory_keeps_its_sandbox_and_the_work_comes_back():
    top = project("my \"site\" 'é' [1] *\n$(id)", f"{COMMIT}; echo TOKEN=1 > .env")
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _number: run(ANN, top, "keyless here -- hostname"), range(2)))
    (name,) = copies()
    assert [each.stdout for each in both] == [f"{name}\n"] * 2
    silent, introduction = sorted(each.stderr for each in both)
    assert (silent, len(introduction.splitlines())) == ("", 2)
    assert f"Made {name} from plain" in introduction

    (TOP / "link").symlink_to(top)
    below = run(ANN, TOP, "cd link/api; keyless here -- sh -c 'pwd; ls -A ..; echo new > new.py'")
    assert (below.stdout.split(), below.stderr) == (["/workspace/api", ".git", "api", "index.html"], "")
    assert attempt(ANN, top, "keyless here -- sh -c 'exit 7'").returncode == 7
    assert not (top / "api/new.py").exists()
    run(ANN, top, introduction.splitlines()[1].split("`")[1])
    assert (top / "api/new.py").read_text() == "new\n"

    late = attempt(ANN, top, "mkdir docs; cd docs; keyless here -- echo ran")
    assert (late.returncode, late.stdout) == (125, "")
    assert "has changed since" in late.stderr
    assert "lacks this subdirectory" in late.stderr
    run(ANN, top, late.stderr.split("`")[1] + " --yes")
    assert run(ANN, top / "docs", "keyless here -- pwd").stderr == ""
    assert copies() == [name]


def test_without_a_command_it_opens_a_shell():
    terminal = Terminal("runuser", "-u", ANN, "--", "sh", "-c", f"cd {project('shell')} && /usr/local/bin/keyless here")
    terminal.expect("To get the work back")
    terminal.expect("$ ")
    terminal.type("cat index.html; exit 3\n")
    terminal.expect("hello")
    assert terminal.process.wait(60) == 3


def test_each_user_gets_a_copy_of_what_they_can_read_until_the_places_run_out():
    top = project("shared", "echo private > anns; chmod 600 anns")
    roots(top / "roots", 0o640)
    roots(top / "teams", 0o640, TEAM)
    ann, bob, root = (run(user, top, "keyless here -- ls") for user in (ANN, BOB, "root"))
    assert ann.stdout.split() == ["anns", "api", "index.html", "teams"]
    assert f"{ANN} cannot read these, so they were left out: ['roots']" in ann.stderr
    assert bob.stdout.split() == ["api", "index.html"]
    assert f"{BOB} cannot read these, so they were left out: ['anns', 'roots', 'teams']" in bob.stderr
    assert root.stdout.split() == ["anns", "api", "index.html", "roots", "teams"]

    held = copies()
    full = attempt(ANN, top / "api", "keyless here -- true")
    assert (full.returncode, len(held), copies()) == (125, 3, held)
    assert "keyless rm" in full.stderr


def test_what_no_workspace_may_be_is_refused():
    (TOP / "closed/open").mkdir(parents=True)
    (TOP / "closed").chmod(0o700)
    for directory, reason in {
        "/": "own files",
        "/opt/keyless": "own files",
        WORK / "claude/workspace": "cannot be read by",
        f"/home/{ANN}": "a whole home directory",
        "/home": "a whole home directory",
        TOP / "closed/open": f"cannot be read by {ANN}",
    }.items():
        refused = attempt(ANN, directory, "keyless here -- true")
        assert (refused.returncode, reason in refused.stderr) == (125, True), refused.stderr
    assert "own files" in attempt("root", WORK / "claude/workspace", "keyless here -- true").stderr
    assert "allows no copies" in attempt(ANN, project("fit"), "keyless here --from claude -- true").stderr
    assert "No sandbox 'nope'" in attempt(ANN, TOP / "fit", "keyless here --from nope -- true").stderr
    assert "put -- before" in attempt(ANN, TOP / "fit", "keyless here claude").stderr
    assert copies() == []
    in_dotfiles = run(ANN, f"/home/{ANN}", "git init -q; mkdir notes; cd notes; touch a; keyless here -- ls -A")
    assert in_dotfiles.stdout == "a\n"


def test_a_refresh_and_the_playbook_read_as_the_user_too():
    top = project("later", COMMIT)
    name = run(ANN, top, "keyless here -- hostname").stdout.strip()
    roots(top / "roots", 0o600)
    run(ANN, top, "touch second")
    assert "cannot read these" in keyless("reset", name, "--refresh", "--yes").stderr
    assert inside(name, "ls").split() == ["api", "index.html", "second"]

    run(ANN, top, "touch third")
    shutil.rmtree(WORK / name / "workspace")
    assert "cannot read these" in " ".join(site(PLAIN, PARTICULAR).split())
    assert inside(name, "ls; echo work > work").split() == ["api", "index.html", "second", "third"]

    os.chown(top, 0, 0)
    top.chmod(0o700)
    refused = keyless("reset", name, "--refresh", "--yes")
    assert (refused.returncode, f"cannot be read by {ANN}" in refused.stderr) == (125, True), refused.stderr
    assert "+work" in keyless("export", name).stdout


def test_a_templates_setup_runs_where_it_can():
    if not (WORK / "particular").exists():
        site(PLAIN, PARTICULAR)
    fitting = project("fitting", "echo theirs > recipe; touch key.pem")
    asked = attempt(ANN, fitting, "keyless here -- true")
    assert (asked.returncode, "plain, particular. Choose with --from" in asked.stderr) == (125, True), asked.stderr
    made = run(ANN, fitting, "keyless here --from particular -- sh -c 'cat built /mnt/docs/index.html; ! ls *.pem'")
    assert made.stdout == "theirs\nhello\n"
    assert f"the mounts of particular: '{TOP}/docs' (ro)" in made.stderr
    assert run(ANN, fitting, "keyless here -- cat built").stderr == ""

    unrelated = project("unrelated")
    bare = run(ANN, unrelated, "keyless here --from particular -- ls")
    assert bare.stdout.split() == ["api", "index.html"]
    assert "'cp recipe built'" in bare.stderr
    assert "goes without them" in bare.stderr
    assert run(ANN, unrelated, "keyless here -- true").stderr == ""

    run(ANN, unrelated, "keyless here --from plain -- true")
    assert "several sandboxes" in attempt(ANN, unrelated, "keyless here -- true").stderr


def test_a_task_begins_with_the_directorys_present_files():
    top = project("moving", COMMIT)
    run(ANN, top, "keyless here --from plain -- touch unfinished")
    (own,) = copies()
    hand_over = "name=$(keyless task . 'cat index.html >> seen'); keyless wait $name >&2; keyless fetch $name >&2"
    as_ann = "git -c user.name=A -c user.email=a@keyless.invalid"
    for text in ("hello", "changed"):
        done = run(ANN, top, f"{hand_over}; git merge -q --ff-only keyless/$name; tail -1 seen; ls")
        assert done.stdout.split() == [text, "api", "index.html", "seen"]
        assert "has changed" not in done.stderr
        run(ANN, top, f"echo changed > index.html; {as_ann} commit -qa --allow-empty -m Change")
    assert "unfinished" in inside(own, "ls")
