"""Changes to files that run by themselves, or that tell a tool what to run. The user's own git finds them."""

from __future__ import annotations

import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator

from .git_helper import git

#: A name counts in any directory, and a directory with all that is in it.
_KINDS = {
    "CI": (
        *(".github/workflows", ".github/actions", ".github/dependabot.y*ml", "action.yml", "action.yaml", ".gitlab"),
        *(
            "*.gitlab-ci.y*ml",
            ".gitea",
            ".forgejo",
            ".circleci",
            ".buildkite",
            ".woodpecker*",
            ".drone.*",
            ".travis.yml",
        ),
        *(".cirrus.*", ".builds", ".build.yml", ".tekton", ".teamcity", ".semaphore", "jenkinsfile*", "*appveyor.yml"),
        *("*azure-pipelines*", "bitbucket-pipelines.yml", "cloudbuild.*", "buildspec.y*ml", ".readthedocs.y*ml"),
        *("netlify.toml", "vercel.json", "renovate.json*", ".renovaterc*"),
    ),
    "git hook": (
        *(
            ".husky",
            ".huskyrc*",
            ".githooks",
            ".git-hooks",
            ".hooks",
            ".pre-commit-config.y*ml",
            "lefthook*",
            ".lefthook*",
        ),
        *(".lintstagedrc*", "lint-staged.config.*", ".overcommit.yml", "*simple-git-hooks*"),
    ),
    "git settings": (".gitattributes", ".gitmodules", ".gitconfig", ".lfsconfig"),
    "editor settings": (
        *(".vscode", "*.code-workspace", ".idea", ".run", ".zed", ".helix", ".devcontainer", ".devcontainer.json"),
        *(".gitpod.yml", ".exrc", ".vimrc", ".lvimrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals*.el"),
        *("*.sublime-project", "eslint.config.*", ".eslintrc*", "prettier.config.*", ".prettierrc.*js"),
    ),
    "agent settings": (
        *(".claude", ".claude-plugin", "claude.md", "claude.local.md", "agents.md", "agents.override.md", ".agents"),
        *(
            ".mcp.json",
            ".codex",
            ".gemini",
            "gemini.md",
            ".cursor",
            ".cursorrules",
            ".windsurf*",
            ".clinerules",
            ".roo",
        ),
        *(".opencode", "opencode.json*", ".aider*", ".continue", ".kiro", ".github/copilot-instructions.md"),
        *(".github/instructions", ".github/agents", ".github/hooks"),
    ),
    "shell settings": (
        *(".envrc", ".env", "mise.toml", ".mise*", "mise.*.toml", ".config/mise*", "flake.nix", "shell.nix"),
        *("devbox.json", "devenv.nix", ".rprofile", ".gdbinit", ".lldbinit"),
    ),
    "package scripts": (
        *("package.json", ".npmrc", ".yarnrc*", ".yarn", ".pnpmfile.*js", "pnpm-workspace.yaml", "bunfig.toml"),
        *(
            "binding.gyp",
            "node_modules",
            "deno.json*",
            "setup.py",
            "setup.cfg",
            "pyproject.toml",
            "conftest.py",
            "*.pth",
        ),
        *("sitecustomize.py", "usercustomize.py", "tox.ini", "noxfile.py", "build.rs", "cargo.toml", ".cargo"),
        *("rust-toolchain*", "gemfile", "*.gemspec", "rakefile", "composer.json", "pom.xml", ".mvn", "mvnw", "gradlew"),
        *("*.gradle", "*.gradle.kts", "gradle/wrapper", "makefile", "gnumakefile", "justfile", "taskfile.y*ml"),
        *("cmakelists.txt", "directory.build.*", "*.csproj"),
    ),
}
_BY_MODE = {"120000": "symbolic link", "160000": "submodule"}
_CHANGE = re.compile(r":\d+ (\d+) \w+ \w+ \w+\0([^\0]+)\0")


def _as_any_system_reads(path: str) -> str:
    """A Mac passes over case and some invisible characters, and Windows over a dot or a space at a name's end."""
    seen = "".join(each for each in unicodedata.normalize("NFKC", path) if unicodedata.category(each) != "Cf")
    return "/".join(name.rstrip(". ") for name in re.split(r"[/\\]", seen.casefold()))


@functools.cache
def _expressions() -> dict[str, re.Pattern[str]]:
    def of(pattern: str) -> str:
        return re.escape(pattern).replace(r"\*", "[^/]*")

    return {kind: re.compile(f"/(?:{'|'.join(map(of, patterns))})/") for kind, patterns in _KINDS.items()}


def kind_of(path: str) -> str | None:
    plain = f"/{_as_any_system_reads(path)}/"
    return next((kind for kind, expression in _expressions().items() if expression.search(plain)), None)


def among(base: str, head: str) -> dict[str, str]:
    """Each path, with its kind. A change that a later commit takes back counts, since either can be checked out."""
    commits = git("rev-list", head, *([f"^{base}"] if base else []), "--").split()
    words = ["diff-tree", "--stdin", "-r", "-m", "-z", "--root", "--no-commit-id", "--no-renames"]
    listing = git(*words, "--ignore-submodules=none", feed=[*commits, *([f"{head} {base}"] if base else [])])
    places, found = list(_other_places(head)), {}
    for mode, path in sorted(set(_CHANGE.findall(listing)), key=lambda change: change[::-1]):
        plain = f"{_as_any_system_reads(path)}/"
        standing_in = (kind_of(name + plain[len(place) :]) for place, name in places if plain.startswith(f"{place}/"))
        if kind := kind_of(path) or next(filter(None, standing_in), None) or _BY_MODE.get(mode):
            found[path] = kind
    return found


def _other_places(head: str) -> Iterator[tuple[str, str]]:
    """Each path that stands for another, and that other: the targets of links, and the user's directory of hooks."""
    for blob, path in re.findall(r"(?:\A|\0)120000 blob (\w+)\t([^\0]+)", git("ls-tree", "-r", "-z", head)):
        if kind_of(path) or kind_of(f"{path}/workflows"):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), git("cat-file", "blob", blob)))
            yield _as_any_system_reads(target), path
    if hooks := git("config", "--type=path", "core.hooksPath", fine=(0, 1)).removesuffix("\n"):
        yield _as_any_system_reads(os.path.relpath(os.path.realpath(hooks))), ".githooks"
