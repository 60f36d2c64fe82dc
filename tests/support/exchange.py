"""Commits both ways. Linux and FreeBSD take the same steps, through a `day.Host`."""

SOURCE = """
rm -rf {path}; mkdir -p {path}; cd {path}; git init -qb main; git remote add origin /nonexistent
git config user.name Operator; git config user.email operator@keyless.invalid
echo node_modules/ > .gitignore; echo 1 | tee mine > theirs; git add -A; git commit -qm First
"""
_AGENT = r"""
echo 2 > theirs; git commit -qam 'The agent says é'; git branch idea; git tag v9; echo unsaved > new
mkdir -p node_modules/a ~/.npm/_cacache; touch node_modules/a/1 node_modules/a/2 ~/.npm/_cacache/1
for hook in post-receive reference-transaction; do printf '#!/bin/sh\ntouch ../hook-ran\n' > .git/hooks/$hook; done
chmod +x .git/hooks/*
"""
_STATE = "git rev-parse HEAD; git status --short; cat mine"


def walk(host, name, operator):
    """The sandbox has a new clone of SOURCE. `operator` runs a script in that, and returns both of its outputs."""
    host.inside(name, _AGENT)
    listed = host.keyless("diff", name, "--exit-code", status=1)
    assert "  M theirs\n  and what git ignores: node_modules/ (files: 2;" in listed
    assert "_cacache" not in listed
    assert "  A node_modules/a/2\n" in host.keyless("diff", name, "--all")
    assert "node_modules/a/2" in [each["path"] for each in host.json("diff", name)["changes"]]

    assert f"-> keyless/{name}/idea" in operator(f"git fetch keyless::{name}")
    assert operator(f"git tag; git log --format=%s main..keyless/{name}/main") == "The agent says é\n"
    before = host.inside(name, _STATE)
    assert "main -> host/main" in operator(f"echo 2 > mine; git commit -qam Mine; git push keyless::{name}")
    assert host.inside(name, f"{_STATE}; rm .git/hooks/*; git merge -q host/main >/dev/null") == before
    mailed = host.inside(name, "git format-patch --stdout HEAD --not keyless/base --remotes=host | grep ^diff")
    assert mailed == "diff --git a/theirs b/theirs\n"

    for form in ("", "baseline --raw"):
        applying = f"/usr/local/bin/keyless export {name} {form} 2>/dev/null | git apply; git status --short"
        assert operator(f"{applying}; git checkout -q .; git clean -fq") == " M theirs\n?? new\n"

    host.keyless("stop", name)
    assert operator(f"git fetch -q keyless::{name}; git merge -q --ff-only keyless/{name}/main; cat theirs") == "2\n"
    assert f"keyless start {name}" in operator(f"! git push keyless::{name}")
    host.keyless("start", name)
