"""`keyless cp` and `ssh NAME.keyless` on a real FreeBSD kernel, with the sshd of the jail's base system."""

import pytest

from tests.support import day

NAME, SOURCE, SCRATCH = "klt-access", "/klt/access", "/klt/access-scratch"
HOST, OPTIONS = f"{NAME}.keyless", f"-F {SCRATCH}/config"
AWKWARD = "a b'c\"d$(id)\\\nsecond line"


def sandboxes(operator):
    operator.sh(f"rm -rf {SOURCE} {SCRATCH}" + day.REPOSITORY.format(path=SOURCE))
    return [{"name": NAME, "workspace": SOURCE, "env": {"AWKWARD": AWKWARD}, "secrets": {"TOKEN": "klt-word"}}]


@pytest.fixture(scope="module")
def operator(site):
    start = f"PATH=$PATH:/usr/local/bin; mkdir -p {SCRATCH}; cd {SCRATCH}; export HOME={SCRATCH}; unset SUDO_USER"
    operator = day.Host(lambda script: site.host.run("sh", f"{start}\n{script}"))
    operator.sh("keyless ssh-config > config")
    return operator


def test_a_tree_goes_in_and_comes_out(operator):
    operator.sh(f"""
        mkdir -p 'tree/a b' && head -c 2000000 /dev/urandom > 'tree/a b/data' && ln -s 'a b/data' tree/link
        keyless cp tree {NAME}: && keyless cp {NAME}:tree back && diff -r tree back && test -L back/link
    """)
    assert operator.inside(NAME, "find tree ! -user agent; ln -s /etc/passwd tree/out; mkfifo tree/pipe") == ""
    said = operator.keyless("cp", f"{NAME}:tree", ".", status=3)
    assert "Left out tree/out" in said and "Left out tree/pipe" in said
    assert operator.sh("ls tree") == "a b\nlink\n"


def test_ssh_has_the_environment_the_workspace_and_a_terminal(operator):
    script = 'printf "%s|" "$(id -un)" "$PWD" "$TOKEN" "$AWKWARD" "$https_proxy" "$PATH"'
    over_ssh = operator.sh(f"ssh -n {OPTIONS} {HOST} '{script}'")
    assert over_ssh.startswith(f"agent|/workspace|klt-word|{AWKWARD}|http://")
    assert over_ssh == operator.inside(NAME, script)
    result = operator.run(f"ssh -n -tt {OPTIONS} {HOST} 'tty; exit 7'")
    assert result.returncode == 7 and "/dev/pts/" in result.stdout, result.stderr


def test_scp_in_both_directions(operator):
    operator.sh(f"scp {OPTIONS} config {HOST}:sent </dev/null; scp {OPTIONS} {HOST}:/workspace/sent . </dev/null")
    assert operator.sh("cat sent") == operator.sh("cat config")


def test_a_forward_goes_in_and_none_comes_back(operator):
    serve = "python3 -m http.server -b 127.0.0.1 8123 >/dev/null 2>&1"
    forward = f"-L 127.0.0.1:18123:localhost:8123 {HOST} '{serve}'"
    operator.sh(f"daemon -f -p pid ssh -n {OPTIONS} {forward}")
    try:
        operator.eventually(lambda: operator.run("fetch -qo - http://127.0.0.1:18123/index.html").stdout == "hello\n")
    finally:
        operator.run("kill $(cat pid)")
    result = operator.run(f"ssh -n {OPTIONS} -o ExitOnForwardFailure=yes -R 8124:127.0.0.1:18123 {HOST} true")
    assert result.returncode == 255 and "remote port forwarding failed" in result.stderr
    operator.eventually(lambda: operator.inside(NAME, "find /tmp -name 'keyless-ssh-*'") == "")
