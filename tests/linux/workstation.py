"""An inventory with a proxy in this test host and sandboxes on the Linux host, where an operator has sudo."""

import contextlib
import copy
import json
import secrets
import shlex
import subprocess
import tempfile
from pathlib import Path

from tests.freebsd.deployment import TUNNEL_NAME, Site
from tests.freebsd.remote import CHECKOUT, Remote

OPERATOR = "klt-operator"
PROJECT = f"/home/{OPERATOR}/site"
# systemd-run expands this in a command's words.
AWKWARD = "/mnt/${HOME}$$"
SANDBOXES = [
    {
        "name": "klt",
        "workspace": {"src": PROJECT, "mode": "rw"},
        "mounts": [{"src": "/usr/share/common-licenses", "dest": AWKWARD}],
        # No whole number of pages.
        "limits": {"memory": "300000001b", "processes": 60, "open_files": 256},
    },
    # To systemd, a dash in a name means "inside".
    {"name": "klt-agent", "agent": "deno", "workspace": PROJECT, "limits": {"memory": "1G"}},
    {
        "name": "klt_live",
        "workspace": PROJECT,
        "packages": ["redis-server"],
        "setup": "echo made > by-setup",
        "services": {"db": "redis-server --unixsocket /tmp/db.socket --save ''"},
        "ports": 6379,
        "limits": {"memory": "500M"},
    },
    {"name": "klt_tasks", "workspace": PROJECT, "copies": 1, "limits": {"memory": "300M"}},
]
_WORLD = f"""
dpkg -s netcat-openbsd ansible-core sudo >/dev/null || {{
    apt-get -qq update; apt-get -qq install --no-install-recommends netcat-openbsd ansible-core sudo
}}
useradd --create-home --user-group --shell /bin/bash {OPERATOR}
echo '{OPERATOR} ALL=(ALL:ALL) ALL' > /etc/sudoers.d/{OPERATOR}
chmod 440 /etc/sudoers.d/{OPERATOR}
mkdir -p {PROJECT} ~{OPERATOR}/.ssh
echo hello > {PROJECT}/index.html
echo 127.0.0.1 {TUNNEL_NAME} >> /etc/hosts
"""


class Workstation(Site):
    def __init__(self, host, key):
        super().__init__(host)
        self.sandboxes, self.proxy_address, self.password = copy.deepcopy(SANDBOXES), None, secrets.token_hex()
        self.operator = Remote(f"{OPERATOR}@[{host.host}]:{host.port}", key)

    def make_world(self):
        """What the host holds before the first run. A second call finds it there."""
        if not self.host.succeeds(f"id {OPERATOR}"):
            self.host.sh(_WORLD)
        keys = f"~{self.host.user}/.ssh/authorized_keys"
        self.host.sh(f"cp {keys} ~{OPERATOR}/.ssh; chown -R {OPERATOR}: ~{OPERATOR}")
        self.host.sh("chpasswd", f"{OPERATOR}:{self.password}\n")

    def reboot(self):
        boot = "cat /proc/sys/kernel/random/boot_id"
        before = self.host.sh(boot)
        self.close()
        self.operator.reconnect(pause=0)
        self.host.run("systemctl reboot")
        for _attempt in range(120):
            self.host.reconnect(pause=5)
            if self.host.run(boot).stdout.strip() not in ("", before):
                break
        assert self.host.sh(boot) != before
        self.host.run("systemctl is-system-running --wait")
        self.open_tunnel()

    def play(self, playbook="site.yml", *options, fails=False, password=None):
        """As the operator, who types the password at -K. Returns the output."""
        proxy = {
            "ansible_connection": "local",
            "ansible_python_interpreter": "/usr/bin/python3",
            "keyless_proxy_listen": "0.0.0.0",
            "keyless_proxy_address": TUNNEL_NAME,
            "keyless_proxy_models": [{"name": "echo", "provider": "echo"}],
        }
        linux = {
            **self.operator.variables(),
            "sandbox_eval_engines": ["deno"],
            "sandbox_defaults": {"agent": "shell", "models": ["echo"]},
            "sandboxes": self.sandboxes,
        }
        # The plays say where they need root.
        del linux["ansible_become"]
        groups = {"proxy_hosts": {"hosts": {"proxy": proxy}}, "workstations": {"hosts": {"linux": linux}}}
        self.inventory.write_text(json.dumps(groups))
        command = ["ansible-playbook", "-K", "-i", self.inventory, CHECKOUT / "playbooks" / playbook, *options]
        # With no terminal, the password is read from stdin. The log can be watched while emulation takes its time.
        with tempfile.NamedTemporaryFile(prefix="klt-play-", delete=False) as log:
            typed = f"{password or self.password}\n".encode()
            done = subprocess.run(command, input=typed, stdout=log, stderr=log, cwd=CHECKOUT, start_new_session=True)
        output = Path(log.name).read_text()
        assert (done.returncode != 0) == fails, output
        return output

    def apply(self, tags, *options):
        return self.play("site.yml", "--limit", "linux", "--tags", tags, *options)

    def as_operator(self, command, *options):
        """The started ssh, with pipes."""
        return _ssh(self.operator, command, *options)

    @contextlib.contextmanager
    def session(self, name):
        """A shell that stays in the sandbox. Gives a function that runs a line there, and returns its status."""
        start = [*([] if self.host.user == "root" else ["sudo", "-n"]), "keyless", "run", name, "--", "bash"]
        with _ssh(self.host, shlex.join(start)) as shell:

            def status(line):
                print(f"({line}) </dev/null >&2; echo status $?", file=shell.stdin, flush=True)
                answer = next((each for each in shell.stdout if each.startswith("status ") or print(each)), None)
                assert answer, "The session has ended."
                return int(answer.split()[1])

            assert status("true") == 0
            yield status


def _ssh(host, command, *options):
    argv = ["ssh", *options, *host.ssh_options, "-p", host.port, "-l", host.user, host.host, command]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
