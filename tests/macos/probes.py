"""What only a real Mac can show. It runs there as root, on the system's Python 3.9: probes.py BACKEND"""

import contextlib
import http.server
import json
import os
import pty
import socket
import subprocess
import sys
import threading
import unittest
import urllib.request
from pathlib import Path

BACKEND = sys.argv[1]
KEYLESS = "/usr/local/bin/keyless"
PROJECT = Path("/Users/Shared/keyless-test/project")
only_seatbelt = unittest.skipUnless(BACKEND == "seatbelt", "srt does not offer this")


def run(*words, stdin=""):
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=300, check=False)


@contextlib.contextmanager
def web_server(port):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"from the host")

        def log_message(self, *_words):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class Probes(unittest.TestCase):
    def works(self, name, script, stdin=""):
        result = run(KEYLESS, "run", name, "--", "/bin/bash", "-ec", script, stdin=stdin)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout.strip()

    def is_refused(self, name, script):
        self.assertEqual(self.works(name, f"if ( {script} ) >/dev/null; then echo open; else echo shut; fi"), "shut")

    def test_keyless_verify(self):
        result = run(KEYLESS, "verify")
        print(result.stdout)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_claude_code_gets_an_answer(self):
        self.assertIn("marmalade", self.works("claude", "claude -p marmalade"))

    def test_the_deno_agent_gets_an_answer(self):
        self.assertIn("marmalade", self.works("live", "deno-agent marmalade"))

    def test_node_and_python_start(self):
        self.assertEqual(self.works("claude", "node -p 'require(\"os\").cpus().length > 0'"), "true")
        self.works("claude", "python3 -c 'import multiprocessing, ssl; multiprocessing.Lock()'")

    def test_the_trust_service_is_open_only_on_request(self):
        look_up = (
            "cd /opt/keyless/lib/current/keyless/_inside;"
            "python3 -Bc 'import probe_macos; probe_macos.service(\"com.apple.trustd.agent\")'"
        )
        self.works("claude", look_up)
        self.is_refused("live", look_up)

    def test_a_here_document(self):
        self.assertEqual(self.works("claude", "cat <<END\ntext\nEND"), "text")

    def test_mktemp_uses_the_sandboxs_own_directory(self):
        self.works("claude", 'made=$(mktemp -d); test "${made%/*}" = "$TMPDIR"; touch "$made/file"')

    def test_a_clone_is_apart_from_its_source(self):
        self.works("claude", "test ! -e .env; date >>README; git add -A; git commit --allow-empty -qm change")
        self.assertEqual((PROJECT / "README").read_text(), "original\n")

    def test_work_is_reviewed_and_undone(self):
        def keyless(*words):
            result = run(KEYLESS, *words)
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
            return result.stdout

        keyless("snapshot", "claude", f"before-{BACKEND}")
        self.works("claude", "echo marmalade >new.txt")
        self.assertIn("A new.txt", keyless("diff", "claude"))
        self.assertIn("+marmalade", keyless("export", "claude"))
        keyless("reset", "claude", "--yes")
        self.works("claude", "test ! -e new.txt")
        self.assertIsNotNone(json.loads(keyless("status", "--json"))["claude"]["spend"]["used"])

    def test_eval_answers(self):
        for engine, snippet in (("deno", "return 6 * 7"), ("pyodide", "6 * 7")):
            with self.subTest(engine):
                result = run(KEYLESS, "eval", "--engine", engine, stdin=snippet)
                self.assertEqual(json.loads(result.stdout or "null"), {"ok": True, "result": 42}, result.stderr)

    def test_a_shared_project_keeps_what_runs_later(self):
        self.works("live", "touch new; git add new; git commit --allow-empty -qm change")
        for script in ("touch .git/hooks/pre-commit", "git config a.b c", "touch .mcp.json", "mkdir .claude"):
            with self.subTest(script):
                self.is_refused("live", script)

    @only_seatbelt
    def test_no_other_name_leads_to_it(self):
        self.works("live", "cp .git/config copy; mv copy moved")
        for script in ("touch .MCP.json", "ln .git/config link", "mv .git other && mv other .git"):
            with self.subTest(script):
                self.is_refused("live", script)

    def test_a_listed_host_is_reached_through_the_gate_only(self):
        through_the_gate = "curl -fsS --noproxy '' http://127.0.0.1:18080/"
        with web_server(18080):
            self.assertEqual(self.works("claude", through_the_gate), "from the host")
            self.is_refused("claude", "curl -fsS --noproxy '*' http://127.0.0.1:18080/")
            self.is_refused("live", through_the_gate)

    def test_ssh_goes_through_the_gate(self):
        words = [KEYLESS, "run", "claude", "--", "ssh", "-p", "18080", "git@127.0.0.1"]
        with socket.create_server(("127.0.0.1", 18080)) as server:
            server.settimeout(60)
            with subprocess.Popen(words, stdin=subprocess.DEVNULL), server.accept()[0] as connection:
                self.assertEqual(connection.recv(8), b"SSH-2.0-")

    @only_seatbelt
    def test_a_dev_server_is_open_to_the_operator_and_its_own_sandbox(self):
        script = "require('http').createServer((_, r) => r.end('up')).listen(18000, '127.0.0.1', () => console.log())"
        words = [KEYLESS, "run", "claude", "--", "node", "-e", script]
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                with urllib.request.urlopen("http://127.0.0.1:18000/", timeout=30) as answer:
                    self.assertEqual(answer.read(), b"up")
                self.assertEqual(self.works("claude", "curl -fsS http://127.0.0.1:18000/"), "up")
                self.is_refused("live", "curl -fsS http://127.0.0.1:18000/")
            finally:
                server.terminate()

    def test_standard_streams_carry_messages(self):
        self.assertEqual(json.loads(self.works("live", "cat", stdin='{"id": 1}\n')), {"id": 1})

    def test_a_daemon_ends_with_its_session(self):
        script = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
        pid = self.works("live", f'python3 -c "{script}"')
        self.assertIn(run("ps", "-o", "state=", "-p", str(int(pid))).stdout[:1], ("", "Z"))

    def on_a_terminal(self, script):
        master, slave = pty.openpty()
        with subprocess.Popen(
            [KEYLESS, "run", "live", "--", "python3", "-c", script], stdin=slave, stdout=slave
        ) as one:
            status = one.wait(120)
        for end in (master, slave):
            os.close(end)
        return status

    def test_raw_mode_and_new_terminals_work(self):
        self.assertEqual(self.on_a_terminal("import os, tty; tty.setraw(0); open('/dev/tty'); os.openpty()"), 0)

    @only_seatbelt
    def test_typing_into_the_terminal_is_refused(self):
        script = "import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b' ')\nexcept PermissionError: exit(9)"
        self.assertEqual(self.on_a_terminal(script), 9)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
