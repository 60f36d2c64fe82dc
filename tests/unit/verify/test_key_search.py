"""The search for keys: the real probe, in a process of its own, and the host's side of it."""

import json
import signal
import subprocess
import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import declared_keys, store
from ansible_collections.keyless.sandbox.plugins.module_utils._inside import probe
from ansible_collections.keyless.sandbox.plugins.module_utils._model import fingerprints
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import layout
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import key_search, verify
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.key_search import Keys, Search

from tests.unit.stored import golden

GEMINI = "AIza" + "Sy-0_example" * 2 + "0123456789a"
SHAPES = [GEMINI, "gsk_" + "aB3" * 17, "0f" * 16 + ".Zz9" * 4, "correct horse, bättery $taple!", "a+b/" * 8 + "=="]


def search(top, keys, most_files=0, most_bytes=0):
    request = json.dumps({"search": ["search", most_files, most_bytes, str(top)]}).encode()
    found = Search(keys)
    with subprocess.Popen([sys.executable, "-IS", probe.__file__], stdin=-1, stdout=-1) as process:
        process.stdin.write(request)
        process.stdin.close()
        try:
            outcome = json.loads(verify.read_answer(process.stdout, found))["search"]
        finally:
            signal.alarm(0)
    return sorted(path.removeprefix(f"{top}/") for path in found.found), outcome


@pytest.mark.parametrize("key", SHAPES)
def test_a_key_of_any_shape_is_found_and_its_lookalike_is_not(tmp_path, key):
    (tmp_path / "odd\nname").write_text(f"url=https://api.test/?key={key}&alt=sse")
    (tmp_path / "lookalike").write_text(f"key = {key[:-1]}#")
    assert search(tmp_path, Keys([key]))[0] == ["odd\nname"]


def test_a_key_is_found_across_two_pieces_of_a_large_file_but_not_across_two_files(tmp_path):
    (tmp_path / "transcript").write_text("." * (probe.PIECE - 9) + GEMINI)
    assert search(tmp_path, Keys([GEMINI]))[0] == ["transcript"]
    apart = Search(Keys([GEMINI]))
    apart.read("one", GEMINI[:9].encode())
    apart.read("two", GEMINI[9:].encode())
    assert not apart.found


@pytest.mark.parametrize(
    ("text", "is_key"),
    [
        ("sk-ant-api03-" + "a" * 93 + "AA", True),
        ("sk-proj-" + "a" * 74 + "T3BlbkFJ" + "b" * 74, True),
        (f'firebaseConfig = {{apiKey: "{GEMINI}"}}', False),
        ("ANTHROPIC_API_KEY=sk-ant-api03-your-key-here", False),
        ("sk-" + "0" * 48, False),
    ],
)
def test_only_unmistakable_shapes_count_without_the_key(text, is_key):
    assert Keys([]).are_in(text.encode()) == is_key


@pytest.mark.parametrize("around", ["{}", 'KEY="{}"', r'"one\n{}\n"', "?key%3D{}%26x", "{}_suffix"])
@pytest.mark.parametrize("key", SHAPES[:3])
def test_a_remote_key_is_found_by_its_digest(key, around):
    remote = fingerprints.remote_keys({"model": key})
    keys = Keys([], remote.fingerprints)
    assert (remote.unknown, key[4:12] in repr(remote)) == ((), False)
    assert keys.are_in(around.format(key).encode())
    assert not keys.are_in(around.format(key[:9] + "Q" + key[10:]).encode())


def test_a_remote_key_that_could_be_guessed_gets_no_digest():
    remote = fingerprints.remote_keys({"short": "summer-2026", "local": "sk-no-key-required", "none": ""}, ("kept",))
    assert remote == fingerprints.RemoteKeys((), ("kept", "short"))


def test_a_jail_host_is_told_the_digests_of_its_proxys_keys_and_the_proxys_own_host_is_not():
    def change(own):
        own["keyless_proxy_models"] = [{"name": "flash", "provider": "gemini", "api_key": GEMINI}]

    hosts, groups = golden.variables("inventories/freebsd.yml")
    (proxy,) = groups["proxy_hosts"]
    change(hosts[proxy])
    jail_host, own = (
        golden.read_host(name, (backend,), [proxy], hosts.__getitem__).host
        for name, backend in (("hydra", "jail"), (proxy, "srt"))
    )
    text = declared_keys.entry(jail_host).text
    assert GEMINI[4:12] not in text
    assert Keys([], declared_keys.FORMAT.parse(text, "").remote.fingerprints).are_in(GEMINI.encode())
    assert own.remote_keys == fingerprints.RemoteKeys()


@pytest.mark.parametrize(
    ("key", "is_searched", "is_admitted"),
    [
        (GEMINI, True, False),
        ("hunter2-xyz", True, False),
        ("password", False, True),
        *((one, False, False) for one in ("EMPTY", "ollama", "lm-studio", "not-needed", "sk-no-key-required")),
    ],
)
def test_which_of_the_hosts_keys_are_searched_for(monkeypatch, tmp_path, key, is_searched, is_admitted):
    monkeypatch.setattr(store, "KEYS", tmp_path / "keys")
    for name in ("ENVIRONMENT", "MASTER_KEY", "SALT_KEY"):
        monkeypatch.setattr(layout, name, tmp_path / name)
    monkeypatch.setattr(declared_keys, "load", lambda: declared_keys.DeclaredKeys({}, True, fingerprints.RemoteKeys()))
    layout.ENVIRONMENT.write_text(json.dumps({"KEYLESS_MODEL_0_KEY": key, "LITELLM_MODE": "PRODUCTION"}))
    layout.MASTER_KEY.write_text("the master key of this host\n")
    keys = key_search.of_this_host()
    assert keys.are_in(b"the master key of this host")
    assert (keys.are_in(key.encode()), bool(keys.left_out)) == (is_searched, is_admitted)


@pytest.mark.parametrize(
    ("limits", "is_cut_short"), [((10, 100), False), ((0, 0), False), ((9, 0), True), ((2, 0), True), ((0, 85), True)]
)
def test_the_search_says_whether_it_was_cut_short(tmp_path, limits, is_cut_short):
    for number in range(10):
        (tmp_path / str(number)).write_text("ten bytes.")
    outcome = search(tmp_path, Keys([]), *limits)[1]
    assert (outcome["cut_short"], outcome["files"] < 10) == (is_cut_short, is_cut_short)


def test_the_search_counts_what_it_leaves_out(tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/index.js").write_text(GEMINI)
    (tmp_path / "loop").symlink_to(tmp_path)
    deep = "d" * 250
    subprocess.run(["mkdir", "-p", "/".join([deep] * 18)], cwd=tmp_path, check=True)
    found, outcome = search(tmp_path, Keys([GEMINI]))
    assert (found, outcome["stores"], outcome["unread"]) == ([], 1, 1)
