import pytest
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.host import read_host

from tests.support.declaration import PROXY


def laptop(own=(), **proxies):
    hosts = {"laptop": {"sandboxes": [{"name": "alpha", "models": "claude-sonnet"}], **dict(own)}}
    hosts |= {name: {**PROXY, **variables} for name, variables in proxies.items()}
    return read_host("laptop", ("srt",), list(proxies), hosts.__getitem__)


def test_between_hosts_tls_is_on_unless_waived():
    lan = {"keyless_proxy_listen": "0.0.0.0", "ansible_host": "mini.lan"}
    proxy = laptop(mini=lan).proxy
    assert (proxy.upstream.address, proxy.upstream.tls, proxy.key_url) == ("mini.lan", True, "https://127.0.0.1:4000")
    assert not laptop(mini={**lan, "keyless_proxy_tls": False}).host.upstream.tls


def test_a_proxy_out_of_reach_or_missing_is_a_problem():
    assert "listens on loopback" in laptop(mini={}).problems[0]
    assert "there is no proxy" in laptop().problems[0]
    assert laptop({"sandboxes": ["alpha"]}).problems == []


def test_one_of_several_proxies_must_be_chosen():
    proxies = {"one": {"keyless_proxy_listen": "192.0.2.1"}, "two": {"keyless_proxy_listen": "192.0.2.2"}}
    assert "several proxy_hosts" in laptop(**proxies).problems[0]
    assert laptop({"gate_proxy_host": "two"}, **proxies).host.upstream.address == "192.0.2.2"


@pytest.mark.parametrize(
    ("url", "waiver", "cause"),
    [
        ("https://llm.example.org/v1", False, None),
        ("http://localhost:4000", False, None),
        ("http://llm.example.org", "yes", None),
        ("http://llm.example.org", False, "unencrypted"),
        ("https://llm.example.org/litellm", False, "no path"),
        ("llm.example.org:4000", False, "the proxy's root"),
    ],
)
def test_an_existing_litellm(url, waiver, cause):
    host = laptop({"gate_proxy_url": url, "gate_proxy_master_key": "sk-x", "gate_proxy_allow_plaintext": waiver})
    assert cause in host.problems[0] if cause else (host.problems, host.proxy.key_host) == ([], "localhost")


def test_verify_cannot_search_for_an_existing_litellms_provider_keys():
    host = laptop({"gate_proxy_url": "https://llm.example.org", "gate_proxy_master_key": "sk-" + "x1" * 20})
    assert host.host.remote_keys.unknown == ("the provider keys of your LiteLLM",)
