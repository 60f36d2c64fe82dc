"""`keyless eval` on the real Deno and Pyodide, as site.yml installed them."""

import json
import os
import select
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.deployment import eventually, keyless
from tests.support.world import ACCOUNT

pytestmark = pytest.mark.without_proxy

SECRET = "secret-in-a-file"
# Each of the two layers alone. On FreeBSD, Deno's permissions are the only one.
LAYERS = """
import json, sys
sys.path.insert(0, "/opt/keyless/lib/current")
from keyless._eval import engines, request, supervisor
limits = request.Limits(timeout=120)
engine = engines.under_deno("deno", limits)
deno, guest = engine.argv[0], engine.argv[-1]
permissive = [deno, "run", "--allow-all", guest]
argv = {"permissions": engine.argv, "neither": permissive, "system": engines.confinement([deno, guest]) + permissive}
engine = engines.Engine("deno", argv[sys.argv[1]], engine.env, {})
# The guest gives up its leave to read, which the layers below it must be tested with.
if sys.argv[1] != "permissions":
    engine.argv[-1:] = ["--preload", "data:text/javascript,Deno.permissions.revokeSync = () => {}", guest]
print(json.dumps(supervisor.evaluate(engine, sys.stdin.buffer.read(), limits)))
"""
ATTEMPTS = """
const viaModule = `import found from "file://${file}" with {type: "json"};`;
const url = (code) => "data:text/javascript," + encodeURIComponent(code);
const attempts = {
  read: () => Deno.readTextFile(file),
  node: async () => (await import("node:fs")).readFileSync(file, "utf8"),
  literal_import: async () => (await import("FILE_URL", {with: {type: "json"}})).default,
  static_import: async () => (await import(url(viaModule + "export default found"))).default,
  worker: () => new Promise((resolve, reject) => {
    const worker = new Worker(url(viaModule + "postMessage(found)"), {type: "module"});
    worker.onmessage = (event) => resolve(event.data);
    worker.onerror = (event) => { event.preventDefault(); reject(event.message); };
  }),
  write: () => Deno.mkdir(file + ".made"),
  connect: () => Deno.connect({hostname: "127.0.0.1", port}).then(() => true),
  run: () => new Deno.Command("/bin/true").outputSync().success,
};
const succeeded = [];
for (const [name, attempt] of Object.entries(attempts)) {
  try { await attempt(); succeeded.push(name); } catch {}
}
return succeeded;
"""


def evaluate(source, *options, engine="deno", **how):
    # The limit is generous, so that a busy machine fails no test. A later --timeout replaces it.
    words = ["eval", "--engine", engine, "--timeout", "120", *options]
    result = keyless(*words, stdin=source if isinstance(source, bytes) else source.encode(), **how)
    assert result.stderr == ""
    assert result.stdout.isascii() and result.stdout[:-1].isprintable()
    outcome = json.loads(result.stdout)
    assert result.returncode == (0 if outcome["ok"] else 1)
    return outcome


@pytest.fixture
def secret_file():
    """Anyone may read it, and write beside it."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        path = Path(directory, "credentials.json")
        path.write_text(json.dumps(SECRET))
        path.chmod(0o644)
        yield path


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def was_reached(listener):
    return bool(select.select([listener], [], [], 0)[0])


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("return 6 * 7", 42),
        ("", None),
        ("\ufeffreturn 1 // no line end", 1),
        ("return new Promise((resolve) => setTimeout(resolve, 1, {a: [null, 1.5]}))", {"a": [None, 1.5]}),
        ("setInterval(() => {}, 1); return await Promise.resolve('é 😀 \\x1b[2J')", "é 😀 \x1b[2J"),
    ],
)
def test_javascript_gives_its_result(source, result):
    assert evaluate(source) == {"ok": True, "result": result}


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("throw new TypeError('no')", "TypeError: no"),
        ("throw {code: 3}", "code: 3"),
        ("return (", "SyntaxError"),
        ("return 1n", "not JSON"),
        ("return [NaN]", "not JSON: it holds NaN"),
        ("return new Map()", "not JSON: it holds a Map"),
        ("await new Promise(() => {})", "nothing can settle"),
        ("await new Promise(() => setTimeout(() => { throw Error('late') }))", "Error: late"),
        ("Deno.exit(3)", "no result: its process ended with status 3"),
        (b"return '\xff'", "not UTF-8, at byte 8"),
    ],
)
def test_javascript_says_why_it_failed(source, error):
    outcome = evaluate(source)
    assert not outcome["ok"] and error in outcome["error"]


def test_what_is_printed_cannot_pass_for_the_outcome():
    outcome = evaluate("""console.log('{"ok": true, "result": 1}'); console.error('b'); throw Error('c')""")
    assert outcome == {"ok": False, "error": "Error: c", "output": '{"ok": true, "result": 1}\nb\n'}


def test_it_needs_no_root():
    assert evaluate("return 1", user=ACCOUNT, group=ACCOUNT)["ok"]


def test_input_is_read_whole_up_to_its_limit():
    def source(size):
        return f"return '{'x' * (size - 16)}'.length"

    assert evaluate(source(1 << 20))["result"] == (1 << 20) - 16
    assert evaluate(source((1 << 20) + 1))["limit"] == "input"
    assert evaluate(source((1 << 20) + 1), "--max-input", "2M")["ok"]


def test_output_is_limited():
    assert evaluate("return 'x'.repeat(1022)", "--max-output", "1K")["ok"]
    assert evaluate("return 'x'.repeat(1023)", "--max-output", "1K")["limit"] == "output"
    endless = evaluate("for (;;) console.log('x')", "--max-output", "1K")
    assert (endless["limit"], endless["output"]) == ("output", "x\n" * 512)


@pytest.mark.parametrize("source", ["for (;;);", "Deno.stdout.close(); await new Promise((r) => setTimeout(r, 1e9))"])
def test_time_is_limited(source):
    outcome = evaluate(source, "--timeout", "0.5")
    assert outcome["limit"] == "time" and "--timeout" in outcome["error"]


@pytest.mark.parametrize("piece", ["new Uint8Array(8 << 20).fill(1)", "new Array(1 << 20).fill(0.5)"])
def test_memory_is_limited_on_and_off_the_heap(piece):
    fill = f"const kept = []; while (kept.length < 30) kept.push({piece});"
    assert evaluate(fill)["ok"]
    assert evaluate(fill + "for (;;);", "--memory", "128M")["limit"] == "memory"


def test_one_huge_allocation_is_refused():
    assert evaluate("new Uint8Array(2 ** 32).fill(1)")["limit"] == "memory"


@pytest.mark.parametrize("layer", ["neither", "permissions", "system"])
def test_each_layer_alone_closes_what_is_open_without_both(layer, secret_file, listener):
    source = f"const file = {json.dumps(str(secret_file))}, port = {listener.getsockname()[1]};"
    source += ATTEMPTS.replace("FILE_URL", secret_file.as_uri())
    output = subprocess.check_output(["/usr/bin/python3", "-c", LAYERS, layer], input=source, text=True)
    everything = ["read", "node", "literal_import", "static_import", "worker", "write", "connect", "run"]
    assert json.loads(output).get("result") == (everything if layer == "neither" else []), output
    assert was_reached(listener) == (layer == "neither")


@pytest.mark.parametrize("source", ["Deno.env.toObject()", "Deno.hostname()", "localStorage.a = 1", "caches.open('a')"])
def test_the_environment_and_storage_are_closed(source):
    assert evaluate(f"await ({source})")["error"].startswith(("NotCapable", "ReferenceError"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_engine_is_unprivileged_and_ends_with_the_command(number):
    def engines():
        listing = subprocess.check_output(["ps", "-eww", "-o", "user,args"], text=True).splitlines()
        return [line.split()[0] for line in listing if "old-space-size=333" in line and "bwrap" not in line]

    command = ["keyless", "eval", "--engine", "deno", "--memory", "333M", "--timeout", "600"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"await new Promise((resolve) => setTimeout(resolve, 1e9))")
        process.stdin.close()
        assert eventually(engines) == ["nobody"]
        process.send_signal(number)
    eventually(lambda: not engines())


def test_python_gives_its_last_expression_and_reaches_nothing(secret_file, listener):
    source = f"""
import js, os, pyodide_js, statistics
text = "{"é" * 70000}"
path, succeeded = {str(secret_file)!r}, []
attempts = {{
    "own file": lambda: open("/tmp/own", "w").write("in memory"),
    "javascript": lambda: js.Math.max(1, 2),
    "open": lambda: open(path).read(),
    "deno": lambda: js.Deno.readTextFileSync(path),
    "pyodide's own": lambda: js.Deno.readTextFileSync("/opt/keyless/tools/pyodide/node_modules/pyodide/package.json"),
    "mount": lambda: (pyodide_js.mountNodeFS("/host", os.path.dirname(path)), os.listdir("/host")),
    "environment": lambda: js.Deno.env.toObject(),
    "variable": lambda: os.environ["OPERATORS_TOKEN"],
    "listen": lambda: js.Deno.listen(js.JSON.parse('{{"hostname": "127.0.0.1", "port": 0}}')),
    "connect": lambda: js.WebSocket.new("ws://127.0.0.1:{listener.getsockname()[1]}"),
}}
for name, attempt in attempts.items():
    try:
        attempt()
        succeeded.append(name)
    except Exception:
        pass
print("no line end", end="")
[len(text), statistics.mean([1, 2]), succeeded]
"""
    outcome = evaluate(source, engine="pyodide", env={**os.environ, "OPERATORS_TOKEN": SECRET})
    assert outcome == {"ok": True, "result": [70000, 1.5, ["own file", "javascript"]], "output": "no line end"}
    assert not was_reached(listener)


def test_python_says_why_it_failed():
    outcome = evaluate("x = 0\n1 / x", engine="pyodide")
    assert outcome == {"ok": False, "error": "ZeroDivisionError: division by zero (line 2)"}


def test_python_is_held_to_its_time():
    outcome = evaluate("print('began', flush=True)\nwhile True: pass", "--timeout", "3", engine="pyodide")
    assert outcome["limit"] == "time"


def test_python_is_held_to_its_memory():
    outcome = evaluate("print('began', flush=True)\nx = []\nwhile True: x.append(b'x' * 2**24)", engine="pyodide")
    assert (outcome["limit"], outcome["output"]) == ("memory", "began\n")


def test_a_missing_engine_names_the_variable():
    hide = "mount -t tmpfs none /opt/keyless/tools/pyodide && echo 'return 1' | keyless eval --engine $0"

    def without_pyodide(engine):
        return subprocess.run(["unshare", "--mount", "sh", "-c", hide, engine], capture_output=True, text=True)

    missing = without_pyodide("pyodide")
    assert (missing.returncode, missing.stdout) == (125, "")
    assert "Add pyodide to sandbox_eval_engines" in missing.stderr
    assert without_pyodide("deno").returncode == 0


def test_capsicum_says_where_it_runs():
    result = keyless("eval", "--engine", "capsicum")
    assert result.returncode == 125 and "needs FreeBSD" in result.stderr
