"""A stand-in internet inside a test host: DNS, web servers, a git forge and five package registries.

    python -m tests.support.internet --dir /tmp/internet

It runs in the foreground, and DIR/ready exists while it serves. A restart keeps the certificates, the SSH keys, the
repository and the logs. It needs Debian's git, iproute2, openssh-client, openssh-server and openssl.

    DIR/dns.log               each name that was asked of 198.18.0.10:53
    DIR/http.log              each request, as JSON: host, path, headers, method, address, port
    DIR/ca.crt                the authority behind ports 443 and 8443
    DIR/ssh/id_ed25519        logs in to ssh://git@git.test/DIR/git/project.git; known_hosts is beside it
    https://git.test/project.git   https://npm.test/   https://pypi.test/simple/   https://maven.test/maven2/
    https://go.test/   sparse+https://crates.test/
"""

PUBLIC_ADDRESS = "198.18.0.10"
INNER_ADDRESSES = {"internal.test": "127.0.0.2", "private.test": "10.99.0.2"}
ADDRESSES = (PUBLIC_ADDRESS, *INNER_ADDRESSES.values())
FORGE_PASSWORD = "forge-token-for-tests"
