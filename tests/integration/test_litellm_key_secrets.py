"""Where the key modules send the master key, and what they let Ansible print."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.litellm_keys import CONNECTION, call_module, manage, master_key, new_secret, refusal, relay

pytestmark = pytest.mark.proxy_only

NOTHING = {"aggregate": []}


def test_an_unreachable_proxy_is_an_error_not_an_absent_key():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"Cannot reach the LiteLLM proxy at {url}" in refusal(url=url, alias="a", state="absent")
    assert not manage(url=f"{CONNECTION['url']}/v1/", alias="no-such-key", state="absent")["changed"]


@pytest.mark.parametrize("module", ["litellm_key", "litellm_key_info"])
def test_a_wrong_master_key_is_named(module):
    options = {"master_key_file": None, **(NOTHING if module == "litellm_key" else {})}
    assert "does not accept the master key" in call_module(module, master_key=new_secret(), **options)["msg"]
    assert call_module(module, master_key=f"{master_key()}\n", **options)["guard"] is True


def test_a_redirect_is_not_followed():
    with relay(lambda method, path: 307) as (url, seen):
        assert "a redirect" in refusal(url=url, **NOTHING)
    assert len(seen) == 1


def test_an_ambient_proxy_is_not_used(monkeypatch):
    with relay() as (url, seen):
        monkeypatch.setenv("http_proxy", url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        manage(**NOTHING)
    assert seen == []


def test_the_key_goes_only_to_a_trusted_certificate(tmp_path):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    command = ["openssl", "req", "-x509", "-noenc", "-newkey", "ed25519", "-subj", "/CN=tests"]
    subprocess.run(
        [*command, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate], check=True
    )
    with relay(certificate=(certificate, key)) as (url, seen):
        assert "is not trusted" in refusal(url=url, **NOTHING)
        other_name = url.replace("127.0.0.1", "localhost")
        assert "is not trusted" in refusal(url=other_name, ca_file=str(certificate), **NOTHING)
        assert "No PEM certificate" in refusal(url=url, ca_certificate="text", **NOTHING)
        assert seen == []
        manage(url=url, ca_file=str(certificate), **NOTHING)
        manage(url=url, ca_certificate=certificate.read_text(), **NOTHING)
        manage(url=url, validate_certs=False, **NOTHING)


def test_no_secret_is_printed_at_any_verbosity(tmp_path):
    secrets = {"master": master_key(), "first": new_secret(), "second": new_secret(), "odd": "not-a-proper-secret"}
    entry = {"alias": "printed/a", "key": "{{ first }}", "models": ["gpt-test"], "max_budget": None}
    from_file = {"alias": "printed/b", "key_file": str(tmp_path / "b.key")}
    good = [{"aggregate": [entry, from_file]}, {**entry, "key": "{{ second }}", "rpm_limit": 77, "spend_delay": 0}]
    bad = [
        {"aggregate": ["{{ first }}", entry]},
        {"aggregate": [{"alias": "printed/a", "kee": "{{ odd }}"}], "masterkey": "{{ master }}"},
        {**entry, "state": "{{ second }}"},
        {**entry, "key": "{{ odd }}"},
    ]
    tasks = [
        *({"keyless.sandbox.litellm_key": options} for options in good),
        {"keyless.sandbox.litellm_key_info": {"prefix": "printed/"}},
        *({"keyless.sandbox.litellm_key": options, "ignore_errors": True} for options in bad),
    ]
    defaults = {"group/keyless.sandbox.litellm": {"url": CONNECTION["url"], "master_key": "{{ master }}"}}
    play = {"hosts": "localhost", "gather_facts": False, "module_defaults": defaults, "tasks": tasks}
    (tmp_path / "play.yml").write_text(json.dumps([play], indent=2))
    (tmp_path / "secrets.json").write_text(json.dumps(secrets))
    program = Path(sys.executable).with_name("ansible-playbook")
    try:
        output = subprocess.run(
            [program, "-vvvv", "--diff", "-e", f"@{tmp_path}/secrets.json", tmp_path / "play.yml"],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout
    finally:
        manage(**NOTHING, purge=True, purge_prefix="printed/")
    for expected in ("changed=2", "failed=0", "ignored=4", "rpm_limit: 77", "aggregate.kee", "16 or more"):
        assert expected in output, output
    for secret in (*secrets.values(), (tmp_path / "b.key").read_text().strip()):
        assert secret not in output
