import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt import apparmor

BY_NAME = "profile keyless-bwrap flags="


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """What is wanted on a host with these files."""

    def on(**files):
        for name in ("_ABI", "_LOADED", "_RESTRICTION"):
            monkeypatch.setattr(apparmor, name, tmp_path / name.strip("_").lower())
        monkeypatch.setattr(apparmor, "TOOLS", tmp_path)
        monkeypatch.setattr(apparmor, "find_program", lambda name: str(tmp_path / name))
        for name, text in {"bwrap": "the program", **files}.items():
            (tmp_path / name).write_text(text)
        return {entry.path: entry.text for entry in apparmor.entries()}

    return on


@pytest.mark.parametrize("files", [{"abi": ""}, {"loaded": "man_filter (enforce)\n"}], ids=["off", "AppArmor 3"])
def test_no_profile_where_it_could_not_be_loaded(entries, files):
    assert entries(**files) == {}


@pytest.mark.parametrize(
    "files",
    [
        {"loaded": "", "deno": ""},
        {"loaded": "bwrap (enforce)\nunpriv_bwrap (enforce)\n", "restriction": "1\n", "deno": ""},
        {"loaded": "", "restriction": "0\n", "deno": ""},
        {"loaded": "", "restriction": "1\n"},
    ],
    ids=["Debian 13", "Ubuntu 25.04", "24.04 unrestricted", "24.04 with no engine"],
)
def test_the_profile_is_attached_to_no_program(entries, files):
    wanted = entries(abi="", **files)
    assert list(wanted) == [apparmor.PROFILE]
    assert BY_NAME in wanted[apparmor.PROFILE]


def test_eval_gets_a_copy_where_the_hosts_bubblewrap_cannot_run(entries):
    wanted = entries(abi="", loaded="keyless-bwrap (unconfined)\n", restriction="1\n", deno="")
    assert wanted[apparmor.OWN_BUBBLEWRAP] == "the program"
    assert "profile keyless-bwrap /opt/keyless/tools/bwrap flags=" in wanted[apparmor.PROFILE]
