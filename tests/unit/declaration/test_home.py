"""`home`, from the inventory to the files that a sandbox is to get."""

import json
import os
import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt.view import PLACES
from ansible_collections.keyless.sandbox.plugins.module_utils._model.host import as_options, received
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import agent_setup, own_wiring

from tests.support.declaration import declared, host_with, problem_with

# In pieces, so that no scanner takes this file for a leak.
TOKEN = "gh" + "p_" + "a1B2" * 9
OPAQUE = "q7Zp" * 6


@pytest.fixture(autouse=True)
def put(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def write(name, content="text\n"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def arriving(**fields):
    sandbox = declared(**fields)
    setup = agent_setup.prepare(sandbox, PLACES)
    return own_wiring.adapted(sandbox, setup.env, setup.home_files)


def test_files_directories_programs_and_links(put, tmp_path):
    put(".claude/CLAUDE.md", "\ufeffblå {{ x }} $home\r\n")
    put("dots/skills/a b/run").chmod(0o700)
    put("dots/skills/a b/logo.png", bytes(range(256)))
    put("dots/skills/.git/config", TOKEN)
    put("dots/gitignore", "")
    (tmp_path / ".claude/skills").symlink_to("../dots/skills")
    (tmp_path / ".inputrc").symlink_to(put("dots/inputrc"))
    listed = ["~/.claude/CLAUDE.md", "~/.claude/skills/", f"{tmp_path}/.inputrc"]
    moved = [{"src": "~/dots/gitignore", "dest": dest} for dest in (".config/git/ignore", "~/into/")]
    assert {path: file[:2] for path, file in arriving(home=listed + moved).items()} == {
        ".claude/CLAUDE.md": ("\ufeffblå {{ x }} $home\r\n".encode(), False),
        ".claude/skills/a b/run": (b"text\n", True),
        ".claude/skills/a b/logo.png": (bytes(range(256)), False),
        ".inputrc": (b"text\n", False),
        ".config/git/ignore": (b"", False),
        "into/gitignore": (b"", False),
    }


def test_a_later_entry_wins_and_an_empty_list_undoes_the_default(put):
    put("dots/.vimrc"), put("other", "other")
    home = [{"src": "~/dots", "dest": "."}, {"src": "~/other", "dest": ".vimrc"}]
    assert arriving(defaults={"home": home})[".vimrc"].content == b"other"
    assert arriving(defaults={"home": home}, home=[]) == {}


def test_a_file_travels_once_for_all_sandboxes(put):
    put(".vimrc", "abc" * 20)
    host = host_with({"name": "a"}, {"name": "b"}, sandbox_defaults={"home": "~/.vimrc"}).host
    sent = json.dumps(as_options(host))
    assert sent.count("YWJj" * 20) == 1
    assert [each.brought for each in received(json.loads(sent)).sandboxes] == [host.sandboxes[0].brought] * 2


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("~/missing", "cannot be read on the controller: No such file"),
        ("dots", "does not name a file or a directory of the controller"),
        ("~/", "does not name a file"),
        ("/usr/bin/env", "is not in your home, so say where it goes"),
        ({"src": "~/file", "dest": "../x"}, "is not below the sandbox's home"),
        ({"src": "~/file", "dest": "/etc/x"}, "is not below the sandbox's home"),
        ({"src": "~/file", "dest": ".m2/settings.xml"}, "shows Maven the way to the gate"),
        ({"src": "~/file", "dest": ".claude/settings.json"}, "is not a JSON object"),
        (["~/file", {"src": "~/file", "dest": "file/x"}], "both a file and a directory"),
        ("~/loop", "leads back to a directory above it"),
        ("~/pipe", "neither a file nor a directory"),
        ("~/odd", "is not plain UTF-8 text"),
        ("~/large", "over 5,000 files or 32 MiB"),
    ],
)
def test_bad_entries(put, tmp_path, entry, cause):
    put("file"), put("loop/file"), put("odd/a\x1bb")
    (tmp_path / "loop/again").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    os.truncate(put("large"), 33 << 20)
    assert cause in problem_with(home=entry)


@pytest.mark.parametrize("target", ["../dots/review", "../dots/review/SKILL.md", ".git/config"])
def test_a_link_in_a_listed_directory_must_lead_to_something_listed(put, tmp_path, target):
    put("dots/review/SKILL.md"), put("skills/.git/config"), put("skills/own")
    (tmp_path / "skills/alias").symlink_to("own")
    assert sorted(arriving(home="~/skills")) == ["skills/alias", "skills/own"]
    (tmp_path / "skills/review").symlink_to(target)
    assert f"also list {{src: '{tmp_path}/skills/review', dest: 'skills/review'}}" in problem_with(home="~/skills")
    for also in ("~/skills/review", {"src": f"{tmp_path}/skills/review", "dest": "skills/review"}):
        assert len(arriving(home=["~/skills", also])) == 3


@pytest.mark.parametrize("package", ["dots/claude/.claude", "dots/dot-claude"])
def test_the_links_of_stow_need_no_listing(put, tmp_path, package):
    put(".claude/skills/own")
    (tmp_path / ".claude/skills/review").symlink_to(put(f"{package}/skills/review/SKILL.md").parent)
    assert sorted(arriving(home="~/.claude/skills")) == [".claude/skills/own", ".claude/skills/review/SKILL.md"]
    (tmp_path / package / "skills/review/diary").symlink_to(put("diary"))
    assert "which `home` does not list" in problem_with(home="~/.claude/skills")


def test_nothing_is_read_through_a_tree_that_a_sandbox_can_write(put, tmp_path):
    put("project/README.md")
    (tmp_path / "project/rules").symlink_to(put("diary"))
    (tmp_path / "rules").symlink_to("project/rules")
    workspace = {"src": str(tmp_path / "project"), "mode": "rw"}
    assert "where a sandbox can write" in problem_with(home="~/rules", workspace=workspace)
    assert list(arriving(home="~/rules", workspace={**workspace, "mode": "ro"})) == ["rules"]


@pytest.mark.parametrize(
    "name",
    [
        *(".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".ssh/id_ed25519", ".netrc"),
        *(".local/share/opencode/auth.json", ".aws/credentials", ".config/gh/hosts.yml", ".gemini/.env"),
        *("skill/.env.production", "skill/.env.test.local", ".claude/.credentials.json.bak", ".netrc~"),
    ],
)
def test_a_credential_file_is_refused_however_it_is_reached(put, tmp_path, name):
    (tmp_path / "innocent").symlink_to(put(name))
    for entry in (f"~/{name}", f"~/{name.partition('/')[0]}", {"src": f"~/{name}", "dest": "x"}, "~/innocent"):
        assert "is a credential file" in problem_with(home=entry)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".claude/settings.json", f'{{\n"env": {{"ANTHROPIC_API_KEY": "{OPAQUE}"}}}}'),
        (".claude.json", f'{{\n"mcpServers": {{"a": {{"headers": {{"Authorization": "Bearer {OPAQUE}"}}}}}}}}'),
        (".codex/config.toml", f'[model_providers.a]\r\nexperimental_bearer_token = "{OPAQUE}"'),
        (".config/opencode/opencode.jsonc", f'{{\n"provider": {{"a": {{"options": {{"apiKey": "{OPAQUE}"}}}}}}}}'),
        (".npmrc", f"fund=false\n//registry.npmjs.org/:_authToken={OPAQUE}"),
        (".bashrc", f"alias l=ls\nexport SERVICE_TOKEN='{OPAQUE}'"),
        (".claude.json.backup", f'{{\n"apiKey": "{OPAQUE}"}}'),
        (".claude.json.backup.1767225600000", f'{{\n"apiKey": "{OPAQUE}"}}'),
        ("config.fish", f"set -gx EDITOR vi\nset -gx NPM_TOKEN {OPAQUE}"),
        (".cshrc", f"#\nsetenv NPM_TOKEN '{OPAQUE}'"),
        ("skill/.env.example", "#\nDB_PASSWORD=hunter2hunter2"),
        ("skill/db.yml", "# pragma: allowlist secret\npassword: correcthorse"),
        ("skill/db.sh", "#\nPASSWORD=12345678"),
        ("skill/api.sh", "#\nTOKEN=qzpwkfhrmdnvbxtsgjlc"),
        (".gitconfig", f'[user]\n[url "https://me:{OPAQUE}@git.test/"]'),
        ("skill/SKILL.md", f"Log in\nwith {TOKEN}."),
        ("deploy", "#\n-----BEGIN OPENSSH " + f"PRIVATE KEY-----\n{OPAQUE * 3}\n"),
    ],
)
def test_a_key_in_a_file_is_refused_and_not_shown(put, name, text):
    put(name, text)
    problem = problem_with(home=f"~/{name}")
    assert "in line 2." in problem and OPAQUE not in problem and TOKEN not in problem


def test_a_key_of_the_proxy_is_refused_whatever_it_looks_like(put):
    put("notes.md", f"It is {OPAQUE}.")
    models = [{"name": "m", "provider": "anthropic", "api_key": OPAQUE}]
    (problem,) = host_with({"name": "a", "home": "~/notes.md"}, keyless_proxy_models=models).problems
    assert "one of the proxy's provider keys" in problem


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "//registry.npmjs.org/:_authToken=${NPM_TOKEN}\nalways-auth=true"),
        (".bashrc", 'export GH_TOKEN="$(pass show github)" MAX_TOKENS=100000000 TOKEN_FILE=~/.token'),
        (".codex/config.toml", 'env_key = "OPENAI_API_KEY"\nbearer_token_env_var = "MY_TOKEN"'),
        (".config/opencode/opencode.json", '{"apiKey": "{env:MY_KEY}", "token": "your-token-here"}'),
        (".ssh/config", "Host *\n  PasswordAuthentication no\n  IdentityFile ~/.ssh/id_ed25519"),
        (".ssh/id_ed25519.pub", "ssh-ed25519 AAAA"),
        ("skill/.env.example", "API_KEY=\nDB=postgres://app:app@localhost/app"),
        ("skill/SKILL.md", "Keys look like sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx or AKIAIOSFODNN7EXAMPLE."),
        ("skill/model.yml", "pad_token: endoftext\n"),
        ("skill/run.sh", "max_token = 10000000\nTOKEN=unset_value\nPASSWORD=unset_value\n"),
        ("skill/db.yml", "password: postgres  # pragma: allowlist secret\r\n"),
        ("config.fish", "set -gx NPM_TOKEN (pass show npm)\nset -gx GH_TOKEN $other\nset -e OLD_TOKEN\n"),
        (".claude.json.backup", '{"theme": "light"}'),
        ("skill/run.py", "token = read_the_token\n"),
        ("skill/package.json", '{"dependencies": {"jsonwebtoken": "9.0.2-beta.1"}}'),
    ],
)
def test_what_only_speaks_of_keys_arrives_unchanged(put, name, text):
    put(name, text)
    assert arriving(home=f"~/{name}")[name] == (text.encode(), False, "")


def test_settings_lose_only_what_leads_away_from_the_gate(put):
    env = {"ANTHROPIC_BASE_URL": "https://a.test//b", "HTTPS_PROXY": "http://a.test", "MINE": "é // ,}"}
    put(".claude/settings.json", "\ufeff" + json.dumps({"apiKeyHelper": "x", "env": env, "theme": "light"}))
    file = arriving(home="~/.claude")[".claude/settings.json"]
    assert json.loads(file.content) == {"env": {"MINE": "é // ,}"}, "theme": "light"}
    assert file.note.startswith("apiKeyHelper, env.HTTPS_PROXY, env.ANTHROPIC_BASE_URL left out")


def test_settings_are_merged_with_those_that_the_agent_needs(put):
    text = (
        '{/* mine */ "ui": {"theme": "ANSI"},\r\n "security": {"auth": {"selectedType": "oauth-personal"}}, // end\n}'
    )
    put(".gemini/settings.json", text)
    merged = json.loads(arriving(agent="gemini-cli", home="~/.gemini")[".gemini/settings.json"].content)
    assert (merged["ui"], merged["security"]["auth"]) == ({"theme": "ANSI"}, {"selectedType": "gemini-api-key"})


def test_a_shell_ends_up_with_the_way_to_the_gate(put, tmp_path):
    put(".exports", "export ANTHROPIC_BASE_URL=https://a.test CLAUDE_CODE_USE_BEDROCK=1 MINE=1 PATH=/usr/bin\n")
    put(".bashrc", ". ~/.exports; unset https_proxy")
    script = arriving(home=["~/.bashrc", "~/.exports"])[".bashrc"].content.decode()
    report = "echo $ANTHROPIC_BASE_URL $https_proxy ${CLAUDE_CODE_USE_BEDROCK-unset} $MINE ${PATH%%:*}"
    said = subprocess.check_output(["bash", "-c", script + report], text=True)
    assert said == f"http://127.0.0.1:1080 http://127.0.0.1:3128 unset 1 {PLACES.config}/bin\n"
