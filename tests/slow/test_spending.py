"""Budgets against a provider's bill: in every format and manner, on two proxies, in real agents, over a teardown."""

import contextlib
import itertools
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import billing_provider
from tests.support.deployment import ANSWER, INVENTORY, chat, key_of, key_record, keyless, playbook
from tests.support.proxy import call, eventually, messages, provider_requests, virtual_key
from tests.support.spending import FORMATS, MANNERS, PLACES, PROVIDERS, Trial, answer, check_a_cap, request, send

# Each pair of formats meets every manner, and every place.
TRIALS = [
    Trial(form, provider, PLACES[(pair + index) % len(PLACES)], manner)
    for pair, (form, provider) in enumerate(itertools.product(FORMATS, PROVIDERS))
    for index, manner in enumerate(MANNERS)
]
AGENTS = {"claude": ["claude", "-p"], "gemini": ["gemini", "-p"], "codex": ["codex", "exec", "--skip-git-repo-check"]}


def deploy(*options, **variables):
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", *options, variables=variables)


@pytest.fixture(scope="module", autouse=True)
def deployment():
    deploy()


@pytest.fixture(scope="module")
def provider():
    with billing_provider.running() as server:
        yield server


@pytest.fixture(scope="module")
def outcomes(provider):
    with ThreadPoolExecutor(5) as pool:
        return {trial: pool.submit(trial.run, provider) for trial in TRIALS}


@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_calls_at_once_keep_to_the_budget_and_all_are_charged(outcomes, trial):
    outcomes[trial].result().check()


def test_agents_outlast_a_wait_that_is_longer_than_the_proxys(tmp_path):
    release = tmp_path / "release"
    path, body = messages("claude-test", f"[hold {release}]", stream=True)
    # At the stand-in's price, this call might use up the whole of a sandbox's budget.
    blocking = [send(path, {**body, "max_tokens": 2_000_000}, key_of(name)).getresponse() for name in AGENTS]
    with ThreadPoolExecutor(len(AGENTS)) as pool:
        try:
            with provider_requests() as seen:
                runs = [
                    pool.submit(
                        subprocess.run,
                        ["keyless", "run", name, "--", *words, "hello"],
                        capture_output=True,
                        text=True,
                        input="",
                        timeout=600,
                    )
                    for name, words in AGENTS.items()
                ]
                refusal = answer(send(path, body, key_of("claude")))
                time.sleep(45)
        finally:
            release.touch()
    assert [each["path"] for each in seen if "count_tokens" not in each["path"]] == []
    assert (refusal.status, refusal.headers["x-keyless-refusal"]) == (503, "budget_reserved")
    assert all(b"after" in each.read() for each in blocking)
    assert [ANSWER in each.result().stdout for each in runs] == [True] * len(AGENTS), [each.result() for each in runs]
    assert "503" in keyless("log", "claude").stdout


def is_ready(port):
    with contextlib.suppress(OSError):
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/health/readiness"
        )
    return None


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_two_proxies_share_one_line_and_one_outlives_the_other(provider):
    subprocess.run(
        "apt-get -qq update; apt-get -qq install --no-install-recommends redis-server", shell=True, check=True
    )
    (release,) = Path("/opt/keyless/proxy/releases").iterdir()
    serve = [release / "venv/bin/python", release / "serve.py", "/etc/keyless/proxy/environment.json"]
    serve += ["--config=/etc/keyless/proxy/config.yaml", "--host=127.0.0.1", "--port=4001"]
    home = {
        "HOME": "/var/lib/keyless/proxy",
        "PYTHONPYCACHEPREFIX": "/var/lib/keyless/proxy/bytecode",
        "PATH": "/usr/bin",
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(started("redis-server", "--bind", "127.0.0.1", "--port", "6399", "--save", ""))
        stack.callback(deploy, "--tags=proxy")
        deploy("--tags=proxy", keyless_proxy_redis_url="redis://127.0.0.1:6399")
        second = stack.enter_context(started(*serve, user="keyless-proxy", group="keyless-proxy", env=home))
        assert eventually(lambda: is_ready(4001), seconds=300)
        both = {"ports": (4000, 4001)}
        for form, to, place, manner in zip(FORMATS, PROVIDERS, PLACES[1:], MANNERS[1:], strict=True):
            Trial(form, to, place, manner, **both).run(provider).check()
        Trial("messages", "anthropic", budget=5, longest=32000, **both).run(provider).check()
        check_a_cap(provider, **both)

        with virtual_key(max_budget=1) as key:
            doomed = send(*request("chat", "billed-openai", "[after death]", longest=32000), key, port=4001)
            assert provider.arrival("death").wait(60)
            waiting = send(*request("chat", "billed-openai", "[after next]"), key)
            provider.release("next")
            # Longer than a place in the line lasts unless it is renewed.
            assert not provider.arrival("next").wait(40)
            second.kill()
            assert answer(waiting).status == 200
            doomed.close()


def test_spend_outlasts_a_teardown_that_keeps_the_database():
    before = call("/key/info", key=key_of("writer")).json["info"]["spend"]
    assert chat("writer")[0] == 200
    playbook("-i", INVENTORY, "playbooks/teardown.yml")
    deploy()
    assert key_record("writer")["spend"] == pytest.approx(before + 0.02)
