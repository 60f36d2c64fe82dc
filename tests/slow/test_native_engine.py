"""A proxy that was set up with Prisma's native engine moves to the WASM one.

No package index has the native engine. So the collection of that time installs its WASM engine, which then takes the
native one's place and receipt.
"""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import first_release
from tests.support.cut_off import cut_off
from tests.support.deployment import CHECKOUT, PRICE_OF_A_CALL, changes, eventually
from tests.support.proxy import call, chat, new_key, spend

RELEASES = Path("/opt/keyless/proxy/releases")


def set_up_the_proxy(root, *options, **variables):
    words = ["-i", root / "molecule/default/inventory", "--tags=proxy", *options]
    return first_release.play(root, "site", *words, variables=variables)


def configured_engine():
    return Path(json.loads(Path("/etc/keyless/proxy/environment.json").read_text())["PRISMA_QUERY_ENGINE_BINARY"])


@pytest.fixture
def native_release(tmp_path):
    first_release.unpack(tmp_path)
    set_up_the_proxy(tmp_path)
    (release,) = RELEASES.iterdir()
    program = release / "engine/node_modules/prisma/query-engine-debian-openssl-3.0.x"
    (release / "wasm-engine").rename(program)
    receipt = json.loads((release / "release.json").read_text())
    (release / "release.json").write_text(json.dumps(receipt | {"engine": "native", "program": str(program)}))
    set_up_the_proxy(tmp_path)
    assert configured_engine() == program
    return release


def test_keys_and_spend_stay_and_the_proxy_downloads_nothing(native_release):
    request = chat("claude-test", "hello")
    key = new_key(max_budget=1, models=["claude-test"], metadata={"keyless_allow": ["web_tools"]})
    assert call(*request, key).status == 200
    eventually(lambda: spend(key))

    assert changes(set_up_the_proxy(CHECKOUT, "--check")) > 0
    assert list(RELEASES.iterdir()) == [native_release]
    # Prisma's generator runs as this account too, and is what would fetch an engine.
    with cut_off("keyless-proxy") as names:
        set_up_the_proxy(CHECKOUT)
        info = call(f"/key/info?key={key}").json["info"]
        assert (info["max_budget"], info["metadata"]) == (1, {"keyless_allow": ["web_tools"]})
        assert info["spend"] == pytest.approx(PRICE_OF_A_CALL)
        assert (call(*request, key).status, call(*chat("gpt-test", "hello"), key).status) == (200, 403)
        eventually(lambda: spend(key) == pytest.approx(2 * PRICE_OF_A_CALL))
        assert (call("/key/delete", {"keys": [key]}).status, call(*request, key).status) == (200, 401)
    assert names == set()

    (release,) = RELEASES.iterdir()
    assert configured_engine() == release / "wasm-engine"
    assert str(native_release) not in subprocess.check_output(
        ["ps", "-ww", "-u", "keyless-proxy", "-o", "args"], text=True
    )
    for engine in ("auto", "wasm"):
        assert changes(set_up_the_proxy(CHECKOUT, keyless_proxy_engine=engine)) == 0
