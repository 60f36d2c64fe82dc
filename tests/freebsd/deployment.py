"""An inventory with a proxy in this test host and sandboxes on the FreeBSD host, and the playbooks run against it."""

import copy
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from tests.freebsd.remote import CHECKOUT

WORLD = Path(__file__).with_name("world")
JAILS = "/usr/local/bastille/jails"
OUTSIDE = "203.0.113.10"
TUNNEL_NAME = "klt-proxy"
SECRET = "forge-token-for-tests"
SANDBOXES = [
    {
        "name": "klt-routed",
        "workspace": "/klt/own",
        "egress": [f"{OUTSIDE}:8080"],
        "direct": [f"{OUTSIDE}:5432"],
        "ports": [{"port": 7888, "from": "198.18.1.0/24"}],
        "limits": {"memory": "128M", "processes": 20, "disk": "64M"},
        "secrets": {"GIT_TOKEN": SECRET},
    },
    {
        "name": "klt-loopback",
        "network": "loopback",
        "workspace": "/klt/site",
        "direct": [f"{OUTSIDE}:5432"],
        "ports": [{"port": 7889, "from": "198.18.1.0/24"}],
    },
    {
        "name": "klt-bridged",
        "network": {"mode": "bridged", "address": "198.18.0.201/24", "bridge": "kltbr0"},
        "workspace": {"src": "/klt/live", "mode": "rw"},
        "mounts": [{"src": "/klt/site", "dest": "/mnt/site"}],
        "direct": [f"{OUTSIDE}:5432"],
        "ports": [{"port": 7890, "from": "198.18.0.0/24"}],
    },
]
_PROJECTS = """
zfs create -o mountpoint=/klt/own $(zpool list -H -o name | head -n 1)/klt-own
for project in own site live; do
    mkdir -p /klt/$project/.git/hooks
    echo hello > /klt/$project/index.html
    printf '[remote "origin"]\\n\\turl = https://me:remote-secret@git.test/x.git\\n' > /klt/$project/.git/config
done
echo TOKEN=dotenv-secret > /klt/site/.env
mkdir /klt/live/.vscode
chown -R 4321:4321 /klt/*
"""


class Site:
    def __init__(self, host):
        self.host, self.sandboxes, self.tunnel = host, copy.deepcopy(SANDBOXES), None
        self.models, self.variables = [{"name": "echo", "provider": "echo"}], {}
        self.proxy_address = os.environ.get("KEYLESS_FREEBSD_PROXY_ADDRESS")
        self.inventory = Path(host.scratch.name, "inventory.json")

    def sandbox(self, name):
        return next(each for each in self.sandboxes if each["name"] == name)

    def make_world(self):
        """What the host holds before the first run. A second call finds it there."""
        if not self.host.succeeds("test -d /klt"):
            self.host.sh(_PROJECTS)
            self.host.sh("cat > /usr/local/etc/klt-serve.py", (WORLD / "serve.py").read_text())
            self.host.sh("cat > /etc/pf.conf; sysrc pf_enable=YES", (WORLD / "pf.conf").read_text())
            script = "/usr/local/etc/rc.d/klt_world"
            self.host.sh(f"cat > {script}; chmod +x {script}; {script} start", (WORLD / "klt_world").read_text())
            self.host.sh(f"echo 127.0.0.1 {TUNNEL_NAME} >> /etc/hosts")

    def open_tunnel(self):
        """Unless the host has a route to the proxy, SSH carries one."""
        if not self.proxy_address and (self.tunnel is None or self.tunnel.poll() is not None):
            host, forward = self.host, ["-N", "-o", "ControlPath=none", "-R", "127.0.0.1:4000:127.0.0.1:4000"]
            command = ["ssh", *forward, *host.ssh_options, "-p", host.port, "-l", host.user, host.host]
            self.tunnel = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            assert host.eventually("nc -z 127.0.0.1 4000")

    def close(self):
        if self.tunnel:
            self.tunnel.terminate()
            self.tunnel.wait()
            self.tunnel = None

    def reboot(self):
        before = self.host.sh("sysctl -n kern.boottime")
        self.close()
        self.host.run("shutdown -r +2s")
        for _attempt in range(120):
            self.host.reconnect(pause=5)
            now = self.host.run("sysctl -n kern.boottime")
            if now.returncode == 0 and now.stdout.strip() != before:
                break
        self.open_tunnel()

    def play(self, playbook="site.yml", *options, fails=False, **variables):
        """Returns the output."""
        proxy = {
            "ansible_connection": "local",
            "ansible_python_interpreter": "/usr/bin/python3",
            "keyless_proxy_listen": "0.0.0.0",
            "keyless_proxy_address": self.proxy_address or TUNNEL_NAME,
            "keyless_proxy_models": self.models,
        }
        freebsd = {
            **self.host.variables(),
            "host_bootstrap_reboot": True,
            "sandbox_defaults": {"agent": "shell", "models": ["echo"]},
            "sandboxes": self.sandboxes,
            **json.loads(os.environ.get("KEYLESS_FREEBSD_VARIABLES") or "{}"),
            **self.variables,
            **variables,
        }
        groups = {"proxy_hosts": {"hosts": {"proxy": proxy}}, "jail_hosts": {"hosts": {"freebsd": freebsd}}}
        self.inventory.write_text(json.dumps(groups))
        command = ["ansible-playbook", "-i", self.inventory, CHECKOUT / "playbooks" / playbook, *options]
        done = subprocess.run(command, input="", capture_output=True, text=True, cwd=CHECKOUT, check=False)
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        assert SECRET not in done.stdout + done.stderr
        return done.stdout + done.stderr

    def apply(self, tags, *options, **variables):
        return self.play("site.yml", "--limit", "freebsd", "--tags", tags, *options, **variables)

    def inside(self, name, script, stdin=""):
        return self.host.run(shlex.join(["/usr/local/bin/keyless", "run", name, "--", "sh", "-c", script]), stdin)

    def output(self, name, script, stdin=""):
        result = self.inside(name, script, stdin)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def links(self):
        return json.loads(self.host.sh("cat /var/lib/keyless/firewall/links.json"))["links"]

    def reached(self, prefix, targets):
        """Those of the targets that answer a program started behind `prefix`."""
        program = (WORLD / "reach.py").read_text()
        return set(json.loads(self.host.sh(f"{prefix} /usr/local/bin/python3 -IS - {' '.join(targets)}", program)))

    def running(self):
        return set(self.host.sh("jls name").split()) & {each["name"] for each in SANDBOXES}


def changes(output):
    return int(re.search(r"^freebsd +: ok=\d+ +changed=(\d+)", output, re.MULTILINE)[1])
