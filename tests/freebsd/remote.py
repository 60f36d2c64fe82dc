"""A disposable FreeBSD host, driven through SSH and ansible-playbook as an operator would."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
#: Everything that the tests make on the host has a name that begins with this.
PREFIX = "klt"


class Remote:
    def __init__(self, address, key=None):
        found = re.fullmatch(r"([^@\s]+)@(?:\[([^\]]+)\]|([^:@\s]+))(?::([0-9]+))?", address)
        if not found:
            raise ValueError(f"KEYLESS_FREEBSD_HOST must be user@host:port, not {address!r}.")
        self.user, self.host, self.port = found[1], found[2] or found[3], found[4] or "22"
        self.scratch = tempfile.TemporaryDirectory(prefix=PREFIX)
        settings = {
            "BatchMode": "yes",
            "StrictHostKeyChecking": "accept-new",
            "UserKnownHostsFile": f"{self.scratch.name}/known_hosts",
            "ControlMaster": "auto",
            "ControlPath": f"{self.scratch.name}/control",
            "ControlPersist": "60",
            "ConnectTimeout": "60",
            "ServerAliveInterval": "30",
            "LogLevel": "ERROR",
            **({"IdentityFile": key, "IdentitiesOnly": "yes"} if key else {}),
        }
        self.ssh_options = [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]

    def run(self, script, stdin=""):
        """Run a shell script as root."""
        command = shlex.join([*([] if self.user == "root" else ["sudo", "-n"]), "sh", "-c", script])
        argv = ["ssh", *self.ssh_options, "-p", self.port, "-l", self.user, self.host, command]
        return subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=1800, check=False)

    def sh(self, script, stdin=""):
        result = self.run(f"set -e; {script}", stdin)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    def succeeds(self, script):
        result = self.run(script)
        assert not (result.returncode == 255 and "ssh" in result.stderr), result.stderr
        return result.returncode == 0

    def variables(self):
        return {
            "ansible_host": self.host,
            "ansible_port": int(self.port),
            "ansible_user": self.user,
            "ansible_become": self.user != "root",
            "ansible_ssh_args": shlex.join(self.ssh_options),
            "ansible_timeout": 120,
        }

    def results(self, module, options, check_modes):
        """Run the module once for each entry of `check_modes`, in one play."""
        with tempfile.TemporaryDirectory() as directory:
            tasks = [
                {
                    f"keyless.sandbox.{module}": options,
                    "check_mode": mode,
                    "register": f"r{index}",
                    "ignore_errors": True,
                }
                for index, mode in enumerate(check_modes)
            ]
            content = "{{ [" + ", ".join(task["register"] for task in tasks) + "] | to_json }}"
            save = {"ansible.builtin.copy": {"content": content, "dest": f"{directory}/results.json"}}
            plays = [
                {
                    "hosts": "target",
                    "gather_facts": False,
                    "diff": True,
                    "tasks": [*tasks, {**save, "delegate_to": "localhost"}],
                }
            ]
            Path(directory, "play.json").write_text(json.dumps(plays))
            Path(directory, "hosts.json").write_text(json.dumps({"all": {"hosts": {"target": self.variables()}}}))
            command = ["ansible-playbook", "-i", f"{directory}/hosts.json", f"{directory}/play.json"]
            environment = {**os.environ, "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg")}
            done = subprocess.run(command, input="", capture_output=True, text=True, env=environment, check=False)
            assert done.returncode == 0, done.stdout + done.stderr
            return json.loads(Path(directory, "results.json").read_text())

    def module(self, module, **options):
        [result] = self.results(module, options, [False])
        assert not result.get("failed"), result
        return result

    def change(self, module, **options):
        """Make a change, and prove that check mode predicted it exactly and that nothing is left to do."""
        predicted, real, again = self.results(module, options, [True, False, True])
        for result in (predicted, real, again):
            assert not result.get("failed"), result
        for key in ("changed", "diff", "actions", "jails", "anchors", "restart_needed"):
            assert predicted.get(key) == real.get(key), key
        assert real["changed"]
        assert not again["changed"], again
        return real

    def refusal(self, module, predicted=True, **options):
        """The module's error. Check mode must give it too, unless it is not to be `predicted`."""
        results = self.results(module, options, [True, False] if predicted else [False])
        assert all(result.get("failed") for result in results), results
        assert results[0]["msg"] == results[-1]["msg"], results
        return results[0]["msg"]

    def background(self, command):
        """Start a command that ends by itself within half an hour. `stop_background` ends it sooner."""
        self.sh(f"daemon -f -p $(mktemp /var/run/{PREFIX}-pid.XXXXXX) timeout 1800 sh -c {shlex.quote(command)}")

    def stop_background(self):
        self.run(f'for file in /var/run/{PREFIX}-pid.*; do pkill -L -F "$file"; rm -f "$file"; done; sleep 1')

    def eventually(self, script):
        return self.succeeds(f"for try in $(seq 60); do {{ {script}; }} && exit 0; sleep 1; done; exit 1")

    def reconnect(self, pause):
        subprocess.run(["ssh", *self.ssh_options, "-O", "exit", self.host], capture_output=True, check=False)
        time.sleep(pause)
