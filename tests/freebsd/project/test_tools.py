"""A jail's own addresses, a listed port of the host's loopback, and the host's authorities, on a real kernel."""

import pytest

MODES = ("routed", "loopback")
GET = "python3 -c 'import sys, urllib.request as r; [print(r.urlopen(u).read().decode()) for u in sys.argv[1:]]'"
SERVE = "/usr/local/bin/python3 -m http.server"


def sandboxes(_operator):
    return [{"name": f"klt-{mode[0]}tools", "network": mode, "egress": ["127.0.0.1:8099"]} for mode in MODES]


@pytest.fixture(scope="module")
def jails(site):
    for port in (8099, 8098):
        site.host.sh(f"daemon -f -p /var/run/klt-{port}.pid {SERVE} -d /klt/site -b 127.0.0.1 {port}")
        assert site.host.eventually(f"nc -z 127.0.0.1 {port}")
    yield site
    site.host.sh("pkill -F /var/run/klt-8099.pid; pkill -F /var/run/klt-8098.pid")


@pytest.mark.parametrize("name", [f"klt-{mode[0]}tools" for mode in MODES])
def test_the_listed_port_is_the_hosts_and_every_other_is_the_jails(jails, name):
    script = f"""
        cd /tmp; echo own > index.html; {SERVE} -b 0.0.0.0 7000 2>/dev/null >&2 &
        for try in $(seq 100); do nc -z 127.0.0.1 7000 2>/dev/null && break; sleep 1; done
        {GET} http://127.0.0.1:8099/ $(printf 'http://%s:7000/ ' localhost {name} $KEYLESS_ADDRESS)
        {GET} http://127.0.0.1:8098/ 2>/dev/null || echo refused
    """
    assert jails.output(name, script).split() == ["hello", "own", "own", "own", "refused"]


def test_a_jail_has_the_hosts_authorities(jails):
    assert jails.output("klt-rtools", '/sbin/sha256 -q "$REQUESTS_CA_BUNDLE"') == jails.host.sh(
        "sha256 -q /etc/ssl/cert.pem"
    )
