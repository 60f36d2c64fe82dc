import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt.policy import parse
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt.render import render

from tests.support.sbpl import Profile, audit

HOME, SITE = "/Users/me", "/Users/me/site"


def profile(links=None, **options):
    return Profile(render(parse({"home": HOME, **options}), (links or {}).get).text)


@pytest.mark.parametrize("broad", [[], ["~"], ["/Users"], ["/"]])
def test_an_agent_starts_and_every_route_is_closed(broad):
    agent = profile(write=["~/site", *broad], scratch=["/var/sandbox/tmp"], connect=[4000])
    assert audit.unmet_needs(agent, SITE, "/private/var/sandbox/tmp", 4000) == set()
    assert audit.open_routes(agent, HOME, SITE, 4000) == set()


def test_empty_lists_grant_nothing():
    empty = profile(read=[], write=[], deny_read=[], deny_write=[], connect=[], listen=[], unix_sockets=[])
    unfiltered = {name for allows, names, tests in empty.written if allows and not tests for name in names}
    assert unfiltered == {"process-exec", "process-fork", "ipc-posix-sem", "pseudo-tty"}
    assert empty.allows("file-read-data", path="/bin/sh")
    for path in (HOME, "/private/tmp/x", "/System/Volumes/Data/x", "/opt/homebrew/var/postgresql/x", "/private/etc/x"):
        assert not empty.allows("file-read-data", path=path)


@pytest.mark.parametrize(
    ("options", "opened"),
    [
        ({"allow": ["dns"]}, {"dns"}),
        ({"allow": ["keychain"]}, {"keychain"}),
        ({"allow": ["hard_links", "tls_trust", "xcrun_cache"]}, set()),
        ({"unprotect": ["~/.ssh/"]}, {"secrets"}),
        ({"unprotect": [".vscode"]}, {"files run later"}),
        ({"unprotect": [".git"]}, {"git hooks and config", "git worktree config", "renames"}),
        ({"mach_services": ["com.apple.pasteboard.1"]}, {"other programs"}),
        ({"unix_sockets": ["~/site/run"]}, set()),
    ],
)
def test_an_option_opens_its_own_route_only(options, opened):
    assert audit.open_routes(profile(write=["~", "~/site"], **options), HOME, SITE, 4000) == opened


@pytest.mark.parametrize(
    ("feature", "operation", "fields"),
    [
        ("tls_trust", "mach-lookup", {"name": "com.apple.trustd.agent"}),
        ("xcrun_cache", "file-write-create", {"path": "/private/var/folders/ab/cd/T/xcrun_db-Xy12"}),
    ],
)
def test_features(feature, operation, fields):
    assert profile(allow=[feature]).allows(operation, **fields)
    assert not profile().allows(operation, **fields)


@pytest.mark.parametrize(
    ("name", "protected"),
    [
        (".MCP.json", True),
        (".GIT/Hooks/pre-push", True),
        (".git/commondir", True),
        (".git/modules/lib/config", True),
        (".git/worktrees/next/config.worktree", True),
        ("vendor/lib/.git", True),
        ("vendor/lib/.git/config", True),
        (".git/refs/heads/config", False),
        (".git/index.lock", False),
        (".gitignore", False),
        (".mcp.json.example", False),
        ("node_modules/package/.vscode/settings.json", False),
    ],
)
def test_files_run_later(name, protected):
    assert profile(write=[SITE]).allows("file-write-create", path=f"{SITE}/{name}") is not protected
    assert profile(write=[SITE]).allows("file-read-data", path=f"{SITE}/{name}")
    assert profile(scratch=[SITE]).allows("file-write-create", path=f"{SITE}/{name}")


def test_a_broad_grant_keeps_every_home_protected():
    everything = profile(write=["/"])
    assert everything.allows("file-write-data", path="/Users/other/notes")
    assert not everything.allows("file-read-data", path="/Users/other/.SSH/id")
    assert not everything.allows("file-write-data", path="/Users/other/.zshrc")
    for path in ("/Users", "/Users/other", "/Users/other/.config", "/Users/other/Library"):
        assert not everything.allows("file-write-unlink", path=path)


@pytest.mark.parametrize(
    ("declared", "seen"),
    [
        ("/tmp/a", "/private/tmp/a"),
        ("/var//a/./b/", "/private/var/a/b"),
        ("/etc/a", "/private/etc/a"),
        ("/tmpfiles/a", "/tmpfiles/a"),
        ("/home/a", "/System/Volumes/Data/home/a"),
        ("/System/Volumes/Data/Users/me/a", "/Users/me/a"),
        ("/Volumes/caf\u00e9", "/Volumes/cafe\u0301"),
        ("/Volumes/cafe\u0301", "/Volumes/caf\u00e9"),
    ],
)
def test_paths_are_spelt_as_the_kernel_sees_them(declared, seen):
    assert profile(read=[declared]).allows("file-read-data", path=seen)
    assert not profile(read=["/"], deny_read=[declared]).allows("file-read-data", path=seen)


def test_a_granted_link_is_followed():
    linked = profile({"/Users/me/work": "../../Volumes/Disk/work"}, write=["~/work/site"])
    assert linked.allows("file-write-data", path="/Volumes/Disk/work/site/a")
    assert linked.allows("file-read-metadata", path="/Users/me/work")
    assert not linked.allows("file-read-data", path="/Volumes/Disk/work/other")


def test_a_denied_link_closes_both_names_and_dotfiles_stay_protected():
    links = {f"{HOME}/.zshrc": "site/zshrc", f"{HOME}/.ssh": "site/keys/ssh", f"{SITE}/.env": "/tmp/env"}
    linked = profile(links, write=[SITE, "/tmp"], deny_read=["~/site/.env"])
    assert linked.allows("file-write-data", path=f"{SITE}/README")
    assert not linked.allows("file-write-data", path=f"{SITE}/zshrc")
    assert not linked.allows("file-write-unlink", path=f"{SITE}/keys")
    for path in (f"{SITE}/keys/ssh/id", f"{SITE}/.env", "/private/tmp/env"):
        assert not linked.allows("file-read-data", path=path)


def test_a_link_that_the_sandbox_could_have_made_widens_nothing():
    links = {f"{SITE}/docs": "/Users/me/Documents"}
    assert profile(links, read=[SITE, "~/site/docs"]).allows("file-read-data", path="/Users/me/Documents/a")
    with pytest.raises(KeylessError, match="where the sandbox can write"):
        profile(links, write=[SITE], read=["~/site/docs"])


def test_a_loop_of_links_is_an_error():
    with pytest.raises(KeylessError, match="loop"):
        profile({"/a": "/b", "/b": "a"}, read=["/a"])


@pytest.mark.parametrize("read", [[], ["/"]])
def test_only_the_named_terminal_can_be_opened(read):
    named = Profile(render(parse({"read": read})).text, {"TTY": "/dev/ttys003"})
    assert named.allows("file-read-data", path="/dev/ttys003")
    assert not named.allows("file-read-data", path="/dev/ttys004")


def test_a_deny_wins_over_the_baseline_and_over_sockets():
    denied = profile(scratch=["/tmp/s"], unix_sockets=["/tmp/s"], deny_read=["/tmp/s/x", "/usr/bin/ssh", "/dev/zero"])
    assert denied.allows("network-outbound", path="/private/tmp/s/y")
    assert not denied.allows("network-outbound", path="/private/tmp/s/x")
    assert not denied.allows("process-exec", path="/usr/bin/ssh")
    for operation in ("file-read-data", "file-write-data", "file-ioctl"):
        assert not denied.allows(operation, path="/dev/zero")


def test_a_grant_without_effect_is_reported():
    def warnings(**options):
        return render(parse({"home": HOME, **options})).warnings

    assert "stays closed" in warnings(read=["~/.ssh/known_hosts"])[0]
    assert "stays read-only" in warnings(write=["~/.claude"])[0]
    assert warnings(read=["~/.claude"], write=["~/site"]) == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"read": ["/a\nb"]}, "control character"),
        ({"deny_read": ["/a/../b"]}, r"`\.\.`"),
        ({"deny_read": ["/a/.env*"]}, "pattern"),
        ({"write": ["site"]}, "absolute"),
        ({"write": [""]}, "absolute"),
        ({"write": [None]}, "absolute"),
        ({"write": "/a"}, "must be a list"),
        ({"write": ["~/a"], "home": None}, "whose home"),
        ({"read": ["/" + "a" * 1023]}, "longer"),
        ({"deny_reed": ["/a"]}, "Did you mean deny_read"),
        ({"unprotect": [".shh"]}, "Did you mean .ssh"),
        ({"mach_services": ["com.apple.*"]}, "one service"),
        *(({"connect": [host]}, "gate") for host in ("192.0.2.1:4000", "192.0.2.1", "example.org", "mini:1", "*:4000")),
        *(({"listen": [port]}, "one port") for port in (0, 65536, "localhost:*", "1-9", True, None, 80.5, "")),
        *(
            ({"write": ["/"], "unix_sockets": [path]}, "other programs")
            for path in ("/tmp", "~", "/var", "/tmp/tmux-501", "/var/run/com.apple.launchd.x", "/var/folders/a/b/T")
        ),
        ({"unix_sockets": ["/tmp/own"]}, "must lie in"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(KeylessError, match=message):
        profile(**options)


def test_ports_as_people_write_them():
    assert parse({"connect": [1, "2", "localhost:3", "127.0.0.1:4", "[::1]:5"]}).connect == (1, 2, 3, 4, 5)
