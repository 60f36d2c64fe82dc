"""Test hosts on a bridge of their own. `hub` is the controller, and holds the database, Redis and the provider."""

import json
import os
import subprocess
import sys

from tests import testhost

HOSTS = ("hub", "mini", "one", "two", "three")
ADDRESS = {name: f"198.19.0.{number}" for number, name in enumerate(HOSTS, start=1)}
_INSTALL = """
apt-get -qq update || true
DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
"""
_HUB = """
ip link add fleet type bridge && ip address add $1/24 dev fleet && ip link set fleet up
ssh-keygen -q -t ed25519 -N '' -f /tmp/key
mkdir /tmp/database && chown postgres /tmp/database && cd /tmp
postgres="runuser -u postgres -- $(ls -d /usr/lib/postgresql/*/bin | tail -n 1)"
$postgres/initdb -D /tmp/database >/dev/null
echo 'host all all 198.19.0.0/24 scram-sha-256' >> /tmp/database/pg_hba.conf
$postgres/pg_ctl -D /tmp/database -l /tmp/database/log -o "-h $1 -k /tmp" start >/dev/null
$postgres/psql -qh /tmp -c "CREATE USER fleet PASSWORD 'database-secret'" -c 'CREATE DATABASE fleet OWNER fleet'
redis-server --bind $1 --requirepass redis-secret --daemonize yes --save '' >/dev/null
"""
_MEMBER = """
ip address add $1/24 dev fleet && ip link set fleet up
useradd --create-home --password '*' deploy
install -d -o deploy /home/deploy/.ssh && echo "$2" > /home/deploy/.ssh/authorized_keys
printf '%s\\n' 'Defaults:deploy env_keep += "*CERT* *CA_BUNDLE"' 'deploy ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/ci
env | grep -E '^[A-Z_]*(CERT[A-Z_]*|CA_BUNDLE)=' >> /etc/environment || true
mkdir -p /run/sshd && /usr/sbin/sshd -o ListenAddress=$1
"""


def _name(host):
    return f"fleet-{os.getpid()}-{host}"


def _init(host):
    return str(next(testhost.live_pids(_name(host))))


def command(host, *words):
    return [sys.executable, testhost.__file__, "exec", _name(host), "--", *map(str, words)]


def on(host, *words, stdin="", succeeds=True):
    done = subprocess.run(command(host, *words), input=stdin, capture_output=True, text=True)
    output = done.stdout + done.stderr
    # The other hosts go on after one has failed.
    assert (done.returncode == 0) == succeeds, output[max(output.find("[ERROR]"), 0) :][:3000] + output[-3000:]
    return done.stdout


def script(host, text, *arguments, **options):
    return on(host, "sh", "-ec", text, "sh", *arguments, **options)


def start():
    for host in HOSTS:
        testhost.start(_name(host))
    script("hub", _INSTALL, "openssh-client", "iproute2", "postgresql", "redis-server", "socat")
    script("hub", _HUB, ADDRESS["hub"])
    daemon = 'setsid "$@" </dev/null >/dev/null 2>&1 &'
    script("hub", daemon, sys.executable, "-m", "tests.support.provider", "--port", "9100", "--log", "/tmp/provider")
    script("hub", daemon, "socat", f"TCP-LISTEN:9100,bind={ADDRESS['hub']},fork", "TCP:127.0.0.1:9100")
    for host in HOSTS[1:]:
        script(host, _INSTALL, "openssh-server", "sudo", "iproute2")
        link = ["ip", "link", "add", f"to-{host}", "type", "veth", "peer", "name", "fleet", "netns", _init(host)]
        subprocess.run(["nsenter", f"--target={_init('hub')}", "--net", *link], check=True)
        on("hub", "ip", "link", "set", f"to-{host}", "master", "fleet", "up")
        script(host, _MEMBER, ADDRESS[host], on("hub", "cat", "/tmp/key.pub"))


def stop():
    for host in HOSTS:
        testhost.stop(_name(host))


def play(inventory, *words, succeeds=True):
    script("hub", "cat > /tmp/inventory.json", stdin=json.dumps(inventory))
    return on("hub", "env", "NO_COLOR=1", "ansible-playbook", "-i", "/tmp/inventory.json", *words, succeeds=succeeds)
