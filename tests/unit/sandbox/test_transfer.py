"""The two ends of `keyless cp`: where a copy lands, and what a hostile sender cannot do."""

import io
import os

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import grammar
from ansible_collections.keyless.sandbox.plugins.module_utils._inside import transfer

END = ("end", {})


@pytest.fixture(autouse=True)
def top(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("from/sub", "to", "private"):
        (tmp_path / directory).mkdir(parents=True)
    for path in ("from/a", "from/sub/b", "private/key"):
        (tmp_path / path).write_text(path)
    yield tmp_path
    assert {path.name: path.read_text() for path in (tmp_path / "private").iterdir()} == {"key": "private/key"}
    assert list(tmp_path.rglob(".keyless-cp-*")) == []


def receive(data, dest, names, wary=True):
    left = {}
    transfer.Receiver(io.BytesIO(data), left.__setitem__, wary=wary).receive(dest, names)
    return left


def sent(*sources):
    transfer.send(stream := io.BytesIO(), sources)
    return stream.getvalue()


def copy(*words, wary=True):
    return receive(sent(*words[:-1]), words[-1], [transfer.name_of(source) for source in words[:-1]], wary)


def forged(*records):
    stream = io.BytesIO()
    for kind, fields in records:
        transfer.write(stream, kind, **fields)
    return stream.getvalue()


def below(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("words", "result"),
    [
        ("from to", "from/a from/sub/b"),
        ("from/ to/", "from/a from/sub/b"),
        ("from/. to", "a sub/b"),
        ("from to/new", "new/a new/sub/b"),
        ("from to/new/", "new/a new/sub/b"),
        ("from/a to", "a"),
        ("from/a to/new", "new"),
        ("from/a from/sub to", "a sub/b"),
    ],
)
def test_it_lands_where_cp_puts_it(top, words, result):
    assert copy(*words.split()) == {} and below(top / "to") == result.split()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gone to", "gone cannot be copied: No such file"),
        ("from/a to/new/", "no directory to/new/"),
        ("from/a to/new/a", "no directory to/new"),
        ("from/a from/sub to/new", "cannot take several"),
    ],
)
def test_a_mistake_copies_nothing(top, words, message):
    with pytest.raises(transfer.Failure, match=message):
        copy(*words.split())
    assert list((top / "to").iterdir()) == []


@pytest.mark.parametrize("words", ["a b", "x:a y:b", "a x:b c", "x:a y:b .", "./x:a b", "x:a "])
def test_exactly_one_side_is_a_sandbox(words):
    verb, options = grammar.parse(["cp", *words.split(" ")])
    with pytest.raises(SystemExit, match="2"):
        verb.handler(options)


def test_a_replaced_file_keeps_its_mode_and_its_other_names_keep_their_content(top):
    (top / "private/key").chmod(0o600)
    os.link(top / "private/key", top / "to/a")
    assert copy("from/a", "to") == {}
    assert ((top / "to/a").read_text(), (top / "to/a").stat().st_mode & 0o777) == ("from/a", 0o600)


def test_nothing_is_written_through_a_link_that_is_there(top):
    (top / "to/a").symlink_to("../private/key")
    (top / "to/sub").symlink_to("../private")
    (top / "from/z").touch()
    assert copy("from/.", "to") == dict.fromkeys(("a", "sub"), "a link is in its place")
    assert (top / "to/z").exists()


@pytest.mark.parametrize(
    ("target", "comes_out"),
    [("b", True), ("../a", True), ("./..", True), ("../..", False), ("/etc", False), ("up/../private", False)],
)
def test_a_link_comes_out_only_if_it_stays_within_the_copy(top, target, comes_out):
    (top / "from/sub/up").symlink_to("..")
    (top / "from/sub/link").symlink_to(target)
    assert list(copy("from", "to")) == ([] if comes_out else ["from/sub/link"])
    assert (top / "to/from/sub/link").is_symlink() == comes_out
    assert copy("from", "to/in", wary=False) == {} and os.readlink(top / "to/in/sub/link") == target


@pytest.mark.parametrize("name", [".git", ".GIT", ".g\u200cit"])
def test_a_repository_goes_in_and_comes_out_only_by_name(top, name):
    (top / "from" / name / "hooks").mkdir(parents=True)
    (top / "from/.gitignore").touch()
    assert list(copy("from/.", "to")) == [name] and sorted(os.listdir("to")) == [".gitignore", "a", "sub"]
    assert copy(f"from/{name}", "to") == {} and copy("from", "to", wary=False) == {}
    assert (top / "to" / name / "hooks").is_dir() and (top / "to/from" / name / "hooks").is_dir()


def test_the_sender_chooses_neither_the_top_name_nor_special_bits(top):
    assert receive(forged(("file", {"name": "../private/key", "mode": 0o7700}), END), "to", ["asked"]) == {}
    assert (top / "to/asked").stat().st_mode & 0o7777 == 0o700
    assert list(receive(forged(("link", {"text": "a"})), "to", ["link"])) == ["link"]


@pytest.mark.parametrize(
    "records",
    [
        *([("file", {"name": name}), END] for name in ("..", ".", "", "../../private/key", "a\0", 7, "\ud800")),
        *([("file", {"name": "a"}), ("piece", {"size": size}), END] for size in (-1, 1 << 40, "1")),
        [("device", {"name": "a"})],
        [("file", {"name": "a"}), ("directory", {"name": "b"}), END, END],
        [("file", {"name": "a" * 100_000}), END],
        [("directory", {"name": "a"})] * 2000,
        [("directory", {"name": ".git"})] * 2000,
    ],
)
def test_a_stream_that_no_tree_gives_ends_the_copy(top, records):
    with pytest.raises(transfer.Failure, match="The other end"):
        receive(forged(("directory", {}), *records, END), "to", ["top"])
    assert below(top / "to") == []


def test_a_copy_that_is_cut_short_fails_and_leaves_the_old_file(top):
    (top / "to/a").write_text("old")
    data = sent("from/a")
    for length in range(len(data) - 1):
        with pytest.raises(transfer.Failure):
            receive(data[:length], "to", ["a"])
    unreadable = forged(("file", {}), ("left", {"text": "Input/output error"}))
    assert receive(unreadable, "to", ["a"]) == {"a": "Input/output error"}
    assert (top / "to/a").read_text() == "old"


def test_what_is_nested_too_deep_is_named(top):
    (top / "from").joinpath(*"d" * 120).mkdir(parents=True)
    assert list(copy("from", "to").values()) == ["it is nested too deep"]
