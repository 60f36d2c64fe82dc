import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm import wanted

MASTER = "sk-the-master-key-000"
SECRET = "sk-a-chosen-secret-000"
DEFAULTS = {name: option.get("default") for name, option in wanted.KEY_OPTIONS.items()}


def parse(**given):
    params = {**DEFAULTS, "purge": False, "purge_prefix": None, "aggregate": None, **given}
    if params["aggregate"]:
        params["aggregate"] = [{**DEFAULTS, **entry} for entry in given["aggregate"]]
    return wanted.parse(params, given, MASTER)


def test_null_and_zero_are_settings_and_an_omitted_option_is_none():
    given = {"alias": "a", "max_budget": None, "rpm_limit": 0, "models": []}
    for (want,) in (parse(**given), parse(aggregate=[given])):
        assert want.settings == {"max_budget": None, "rpm_limit": 0, "models": []}


@pytest.mark.parametrize(
    ("refused", "allowed", "reason"),
    [
        ({"alias": ""}, {"alias": "é b"}, "alias must be"),
        ({"alias": "a/../b"}, {"alias": "a/b..c"}, "alias must be"),
        ({"key": "sk-short"}, {"key": f"{SECRET}\n"}, "16 or more"),
        ({"key": ""}, {"key": None}, "16 or more"),
        ({"key": MASTER}, {"key": SECRET}, "is the master key"),
        ({"key": SECRET, "key_file": "new.key"}, {"key": None, "key_file": "new.key"}, "only one of"),
        ({"rotate": True}, {"rotate": True, "key_file": "new.key"}, "rotate needs key_file"),
        ({"allowed_routes": []}, {"allowed_routes": None}, "would open every route"),
        ({"allowed_routes": ["v1/models"]}, {"allowed_routes": ["/v1/models"]}, "not a route"),
        ({"max_budget": -1}, {"max_budget": 0}, "max_budget must be"),
        ({"max_budget": float("nan")}, {"max_budget": 0.5}, "max_budget must be"),
        ({"rpm_limit": -1}, {"rpm_limit": 0}, "rpm_limit must be"),
        ({"duration": "1h30m"}, {"duration": "90m"}, "duration: .* Write 90m"),
        ({"budget_duration": "2mo"}, {"budget_duration": "1mo"}, "budget_duration: "),
        ({"metadata": {"keyless_managed": 1}}, {"metadata": {"keyless_allow": []}}, "module's own"),
        ({"purge": True, "purge_prefix": "a/"}, {"purge": False, "purge_prefix": "a/"}, "purge needs aggregate"),
    ],
)
def test_bad_input_is_refused_and_its_twin_allowed(refused, allowed, reason, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeylessError, match=reason):
        parse(**{"alias": "a", **refused})
    assert len(parse(**{"alias": "a", **allowed})) == 1


@pytest.mark.parametrize("prefix", [None, "", " "])
def test_purge_needs_a_prefix(prefix):
    with pytest.raises(KeylessError, match="purge_prefix"):
        parse(aggregate=[], purge=True, purge_prefix=prefix)
    assert parse(aggregate=[], purge=True, purge_prefix="a/") == []


def test_a_limit_beside_aggregate_is_not_dropped_unseen():
    with pytest.raises(KeylessError, match="put max_budget in each"):
        parse(aggregate=[{"alias": "a"}], max_budget=0)


def test_all_problems_come_at_once_and_without_secrets():
    entries = [{"alias": "a", "key": SECRET}, {"alias": "a"}, {"alias": "b", "key": SECRET}]
    with pytest.raises(KeylessError, match=r"(?s)'c': duration.*'a' is listed 2 times.*same secret") as caught:
        parse(aggregate=[*entries, {"alias": "c", "duration": "1y"}])
    assert SECRET not in str(caught.value)


def test_a_key_file_is_read_as_editors_save_it(tmp_path):
    (tmp_path / "key").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    (want,) = parse(alias="a", key_file=str(tmp_path / "key"))
    assert (want.secret, want.secret_is_new) == (SECRET, False)
    assert SECRET not in repr(want)


def test_rotation_does_not_overwrite_some_other_file(tmp_path):
    (tmp_path / "notes").write_text("my notes\n")
    with pytest.raises(KeylessError, match="notes must hold one word"):
        parse(alias="a", key_file=str(tmp_path / "notes"), rotate=True)


def test_two_keys_cannot_share_a_new_key_file(tmp_path):
    with pytest.raises(KeylessError, match="same secret"):
        parse(aggregate=[{"alias": alias, "key_file": str(tmp_path / "key")} for alias in "ab"])
    first, second = parse(aggregate=[{"alias": alias, "key_file": str(tmp_path / alias)} for alias in "ab"])
    assert first.secret != second.secret
