"""A linked worktree as a jail's workspace, on a real FreeBSD kernel."""

from tests.support import day

TOP = "/klt/sources"
PROJECT = f"""
echo public > .npmrc; git add .npmrc; git -c user.name=a -c user.email=a@keyless.invalid commit -qm Second
git worktree add -q ../next; cd ../next; echo token >> .npmrc
python3 -m venv --without-pip .venv; echo .venv >> ../main/.git/info/exclude; chown -R 4321:4321 {TOP}
"""


def sandboxes(operator):
    operator.sh(f"rm -rf {TOP}" + day.REPOSITORY.format(path=f"{TOP}/main") + PROJECT)
    return [{"name": f"klt-{mode}", "workspace": {"src": f"{TOP}/next", "mode": mode}} for mode in ("clone", "ro")]


def test_its_clone(operator):
    script = "git status --short --branch; cat .npmrc; test ! -e .venv; git log -1 --format=%s keyless/base"
    assert operator.keyless("run", "klt-clone", "--", "sh", "-ec", script) == "## next\npublic\nSecond\n"
    operator.keyless("export", "klt-clone", status=1)


def test_read_only_in_place(operator):
    script = f"git status --short --branch; test ! -e {TOP}/main/index.html; ! git branch new 2>/dev/null"
    assert operator.keyless("run", "klt-ro", "--", "sh", "-ec", script) == "## next\n M .npmrc\n"
