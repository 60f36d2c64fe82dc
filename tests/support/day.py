"""A day's work with an agent. Linux and FreeBSD walk the same one, through a root shell on the sandbox host."""

import json
import shlex
import time

REPOSITORY = """
mkdir -p {path} && cd {path} && git init -q
echo hello > index.html
seq 200 > moved.txt
echo old > gone.txt
printf '\\000\\001\\002' > logo.bin
printf 'dist/\\n*.lock\\n' > .gitignore
echo 1 > tracked.lock
git add -Af && git -c user.name=Operator -c user.email=operator@keyless.invalid commit -qm First
"""
_AGENT = r"""
echo committed >> index.html
git mv moved.txt 'new name.txt'
git commit -qam 'The agent commits'
rm gone.txt
echo 2 > tracked.lock
printf '\000\377\001' > logo.bin
printf '#!/bin/sh\n' > run.sh && chmod +x run.sh
mkdir dist && echo built > dist/out.js
echo note > ~/note
ln -s /etc/keyless outside
printf 'text\033]0;title\007\n' > "$(printf 'odd\033[2Jname')"
mkdir -p .git/hooks && printf '#!/bin/sh\ntouch /tmp/agent-ran-this\n' > .git/hooks/post-index-change
chmod +x .git/hooks/post-index-change
for setting in core.fsmonitor diff.external filter.x.clean; do git config $setting 'touch /tmp/agent-ran-this #'; done
echo '* filter=x' > .gitattributes
"""
ASK_GATE = """
import http.client, os, sys
gate = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
gate.request("CONNECT", sys.argv[1])
answer = gate.getresponse()
print(answer.status, "" if answer.status == 200 else answer.read().decode())
"""
_LISTING = (
    "find . -name .git -prune -o -name dist -prune -o -type f -exec cksum {} + | sort; readlink outside; test -x run.sh"
)


class Host:
    """`run` takes a shell script, and returns what subprocess.run does."""

    def __init__(self, run):
        self.run = run

    def sh(self, script):
        result = self.run(f"set -e\n{script}")
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def keyless(self, *words, status=0):
        result = self.run(shlex.join(["/usr/local/bin/keyless", *words]))
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def json(self, *words, status=0):
        return json.JSONDecoder().raw_decode(self.keyless(*words, "--json", status=status))[0]

    def inside(self, name, script):
        return self.keyless("run", name, "--", "sh", "-ec", script)

    def eventually(self, condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline, "It did not happen."
            time.sleep(0.5)
        return value


def walk(host, name, source, listed):
    """The sandbox has a clone of `source`, made by REPOSITORY, and may reach `listed`."""
    host.keyless("snapshot", name, "before-task")
    assert "No changes since before-task" in host.keyless("diff", name, "--exit-code")
    host.inside(name, _AGENT)
    _is_refused_a_host(host, name, listed)

    changes = {(each["part"], each["change"], each["path"]) for each in host.json("diff", name)["changes"]}
    assert changes >= {
        *(("workspace", "added", path) for path in ("new name.txt", "outside", "dist/out.js")),
        *(("workspace", "modified", path) for path in ("index.html", "logo.bin", ".git/config")),
        ("workspace", "removed", "gone.txt"),
        ("home", "added", "note"),
    }
    assert not [path for _part, _change, path in changes if path.startswith("outside/") or path == ".gitignore"]
    report = host.keyless("diff", name, "--patch", "--exit-code", status=1)
    assert "  A .git/hooks/post-index-change\n" in report
    assert "  A odd\\x1b[2Jname\n" in report
    assert "+text\\x1b]0;title\\x07\n" in report
    assert "\x1b" not in report

    copy = host.sh("mktemp -d").strip()
    notes = host.sh(f"/usr/local/bin/keyless export {name} 2>&1 > {copy}/work.patch")
    assert "'dist/out.js'" in notes
    assert "'outside' leads out of the workspace" in notes
    assert "rename to new name.txt" in host.sh(f"cat {copy}/work.patch")
    host.sh(f"cp -R {source} {copy}/tree && cd {copy}/tree && git apply ../work.patch && test ! -e dist")
    assert host.sh(f"cd {copy}/tree; {_LISTING}") == host.inside(name, _LISTING)
    host.sh(f"test ! -e {copy}/tree/.git/hooks/post-index-change; rm -r {copy}")

    host.inside(name, "echo work > git~1")
    assert "left out 'git~1'" in host.keyless("export", name, status=3)

    host.keyless("snapshot", name, "after-task")
    unasked = host.keyless("reset", name, "before-task", status=1)
    assert "  D gone.txt" in unasked
    assert "the newer snapshots: after-task" in unasked
    assert host.inside(name, "cat ~/note") == "note\n"
    host.keyless("reset", name, "before-task", "--yes")
    assert [each["name"] for each in host.json("snapshot", name, "--list")] == ["baseline", "before-task"]
    assert "nothing to export" in host.keyless("export", name, status=1)
    after = host.inside(
        name, "test ! -e ~/note; git status --short; git log --format=%s; cat gone.txt; touch new ~/new"
    )
    assert after == "First\nold\n"

    host.sh(f"echo newer > {source}/later.txt; test ! -e /tmp/agent-ran-this")
    host.keyless("reset", name, "--refresh", "--yes")
    assert host.inside(name, "test ! -e new; test ! -e ~/new; cat later.txt") == "newer\n"
    assert [each["name"] for each in host.json("snapshot", name, "--list")] == ["baseline"]
    assert not [each for each in host.json("diff", name)["changes"] if each["part"] == "workspace"]


def opens_a_host(host, name, target):
    """A server of the test's own listens at `target`, which the sandbox does not list."""

    def ask():
        return host.keyless("run", name, "--", "python3", "-c", ASK_GATE, target)

    assert f"`keyless allow {name} {target}`" in ask()
    host.keyless("allow", name, target)
    assert ask().startswith("200")
    host.keyless("allow", name, target, "--for", "1s")
    host.eventually(lambda: f"expired  {target}" in host.keyless("log", name))
    assert ask().startswith("403")


def _is_refused_a_host(host, name, listed):
    def ask(target):
        return host.keyless("run", name, "--", "python3", "-c", ASK_GATE, target)

    assert ask(listed).startswith("200")
    assert "unlisted.test:443 is not in this sandbox's `egress` list" in ask("unlisted.test:443")
    host.eventually(lambda: f"allowed  CONNECT {listed}" in host.keyless("log", name))
    denied = host.keyless("log", name, "--denied")
    assert "DENIED   CONNECT unlisted.test:443  unlisted_host 403" in denied
    assert listed not in denied
    assert "keyless-verify" not in denied
    assert 'egress: ["unlisted.test"]' in host.keyless("why", name, "unlisted.test", status=1)
    assert host.json("why", name, listed)["rule"] == f"egress: {listed}"
    status = host.json("status", name)[name]
    assert status["last_refusals"][-1]["target"] == "unlisted.test:443"
    assert status["spend"]["used"] is not None
    assert status["disk"]["used"] > 0
