"""Drive the test host's deployment as an operator does: through ansible-playbook and the keyless command."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from tests.support import litellm_keys
from tests.support.proxy import sql
from tests.support.world import INTERNET, PROVIDER_LOG

CHECKOUT = Path(__file__).resolve().parents[2]
INVENTORY = CHECKOUT / "molecule/default/inventory"
WORK = Path("/var/lib/keyless/sandboxes")
GATE_KEYS = Path("/var/lib/keyless/gate/keys")
GATE_LOGS = Path("/var/log/keyless/gate")
ANSWER = "The stand-in model answers."
# The stand-in provider reports 1000 tokens in and 100 out, at 10 and 100 dollars a million.
PRICE_OF_A_CALL = 0.02
CURL = ["curl", "--silent", "--insecure", "--max-time", "120", "--write-out", r"\n%{http_connect} %{http_code}"]
RUN_EACH_LINE = """
import json, subprocess, sys
for line in sys.stdin:
    output = subprocess.run(json.loads(line), input=b"", capture_output=True).stdout
    print(json.dumps(output.decode(errors="replace")), flush=True)
"""


def playbook(*words, variables=None, succeeds=True):
    with tempfile.NamedTemporaryFile("w", suffix=".json") as extra:
        json.dump(variables or {}, extra)
        extra.flush()
        result = subprocess.run(
            ["ansible-playbook", "-e", f"@{extra.name}", *map(str, words)],
            cwd=CHECKOUT,
            # Molecule forces colour when it is started from a terminal, and that wins over ANSIBLE_NOCOLOR.
            env={**os.environ, "ANSIBLE_FORCE_COLOR": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    assert (result.returncode == 0) == succeeds, result.stdout[-6000:]
    return result.stdout


def site(*extra_sandboxes, options=(), succeeds=True, **variables):
    """Run site.yml with these sandboxes besides the usual ones. The proxy is left as it is, to save time."""
    words = ["-i", INVENTORY, "site.yml", "--skip-tags", "proxy,verify", *options]
    return playbook(*words, variables={"extra_sandboxes": extra_sandboxes, **variables}, succeeds=succeeds)


def forget_spend(*names):
    """A sandbox inherits what an earlier one of its name spent, as in the last run of a test."""
    sql(f"""DELETE FROM "LiteLLM_DeletedVerificationToken" WHERE key_alias ~ '/({"|".join(names)})$'""")


def usual_sandboxes():
    """The names of those that the scenario `default` declares."""
    declared = yaml.safe_load((INVENTORY / "group_vars/workstations.yml").read_text())["base_sandboxes"]
    return sorted(sandbox["name"] for sandbox in declared)


def changes(output):
    return sum(map(int, re.findall(r"changed=(\d+)", output)))


def steps(output):
    """What the tasks of a run with -v list under `changes`."""
    results = re.findall(r"^changed: \[\S+\] => ?\n((?: .*\n|\n(?= ))+)", output, re.MULTILINE)
    lists = (re.search(r"^    changes:\n(?:    [- ] .*\n)+", result, re.MULTILINE) for result in results)
    return sorted({step for found in lists if found for step in yaml.safe_load(found[0])["changes"]})


def keyless(*words, stdin=b"", **options):
    result = subprocess.run(["keyless", *words], input=stdin, capture_output=True, timeout=300, check=False, **options)
    result.stdout, result.stderr = (data.decode(errors="replace") for data in (result.stdout, result.stderr))
    return result


def attempt(name, script, *arguments):
    return keyless("run", name, "--", "bash", "-ec", script, "bash", *map(str, arguments))


def inside(name, script, *arguments):
    result = attempt(name, script, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextlib.contextmanager
def running(name, *command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(["keyless", "run", name, "--", *command], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def fetch(name, *curl_words):
    """The status and body of one request from inside. A refused tunnel gives the gate's status."""
    return _reply(keyless("run", name, "--", *CURL, *curl_words).stdout)


@contextlib.contextmanager
def lasting_sessions():
    """Yields a `fetch` that starts each sandbox only once, since a start costs far more than a request."""
    sessions = {}

    def fetch(name, *curl_words):
        if name not in sessions:
            sessions[name] = stack.enter_context(running(name, "/usr/bin/python3", "-IS", "-c", RUN_EACH_LINE))
        print(json.dumps([*CURL, *curl_words]), file=sessions[name].stdin, flush=True)
        return _reply(json.loads(sessions[name].stdout.readline()))

    with contextlib.ExitStack() as stack:
        yield fetch
        for session in sessions.values():
            session.communicate(timeout=60)


def _reply(output):
    body, _newline, codes = output.rpartition("\n")
    tunnel, status = map(int, codes.split())
    return status or tunnel, body


def chat_request(text="hello", model="claude-test", **fields):
    body = {"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": text}], **fields}
    return ["-H", "content-type: application/json", "-d", json.dumps(body), "http://127.0.0.1:1080/v1/chat/completions"]


def chat(name, *arguments, **fields):
    return fetch(name, *chat_request(*arguments, **fields))


def key_of(name):
    return json.loads((GATE_KEYS / f"{name}.json").read_text())["key"]


def key_record(name, host="testhost"):
    query = f"/key/list?return_full_object=true&key_alias=default/{host}/{name}"
    return next(iter(litellm_keys.request("GET", query, litellm_keys.master_key())[1]["keys"]), None)


def gate_ports(name):
    config = Path("/etc/keyless/gate/squid.conf").read_text()
    return [int(port) for port in re.findall(rf"^http_port \S+:(\d+) name={name}\.", config, re.MULTILINE)]


def all_keys():
    models = (CHECKOUT / "tests/integration/proxy_models.yml").read_text()
    virtual = [key_of(path.stem) for path in GATE_KEYS.iterdir()]
    return [litellm_keys.master_key(), *virtual, *re.findall(r"api_key: ([\w-]+)", models)]


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def provider_requests():
    return json_lines(PROVIDER_LOG)


def wait_for_earlier_spend():
    """The proxy records a call's cost some seconds after it."""
    eventually(lambda: not PROVIDER_LOG.exists() or time.time() - PROVIDER_LOG.stat().st_mtime > 10)


def names_looked_up():
    return set((INTERNET / "dns.log").read_text().split())


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.2)
    return value
