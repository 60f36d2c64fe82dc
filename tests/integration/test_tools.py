"""Everyday work inside a sandbox, against local servers."""

import socket
import subprocess

import pytest

from tests.support.deployment import attempt, inside, running
from tests.support.world import INTERNET

pytestmark = pytest.mark.without_proxy

REPOSITORY = INTERNET / "git/project.git"


@pytest.mark.parametrize("url", ["https://git.test/project.git", f"ssh://git@git.test{REPOSITORY}"])
def test_clone_install_test_commit_and_push(url):
    branch = url.partition(":")[0]
    script = """
        find . -mindepth 1 -delete
        git clone -q "$1" .
        npm install
        npm test
        echo change > new.txt
        git add -A
        git commit -qm "Add a file"
        git push -qfu origin "HEAD:refs/heads/$2"
    """
    inside("builder", script, url, branch)
    show = ["git", "-c", "safe.directory=*", "-C", REPOSITORY, "show", "--name-only", "--format=%an <%ae>", branch]
    author, _blank, *files = subprocess.check_output(show, text=True).splitlines()
    assert author == r'Test "Agent" \ $(id); #1 <agent@keyless.invalid>'
    assert set(files) - {"package-lock.json"} == {"new.txt"}


def test_a_push_needs_the_declared_token():
    script = "cd /tmp; git clone -q https://git.test/project.git; cd project; $1 git push origin HEAD:refs/heads/token"
    assert "Authentication failed" in attempt("builder", script, "env GIT_TOKEN=wrong").stderr
    assert attempt("builder", script, "env").returncode == 0


def test_pip():
    script = """
        /usr/bin/python3 -m venv /tmp/venv
        /tmp/venv/bin/pip -q --disable-pip-version-check install --index-url https://pypi.test/simple/ tiny-adder
        /tmp/venv/bin/python -c 'import tiny_adder; print(tiny_adder.add(2, 3))'
    """
    assert inside("builder", script) == "5\n"


def test_maven():
    pom = """<project><modelVersion>4.0.0</modelVersion><artifactId>child</artifactId>
        <parent><groupId>test.keyless</groupId><artifactId>parent</artifactId><version>1.0</version></parent>
        <repositories><repository><id>central</id><url>https://maven.test/maven2/</url></repository></repositories>
        </project>"""
    script = """
        cd /tmp; printf '%s' "$1" > pom.xml; rm -rf ~/.m2/repository
        keytool -importcert -noprompt -file /mnt/ca.crt -keystore trust -storepass changeit
        MAVEN_OPTS="$MAVEN_OPTS -Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=changeit"
        mvn -B validate
    """
    assert "Downloaded from central: https://maven.test/" in inside("builder", script, pom)


def test_clojure_starts():
    assert inside("builder", "clojure -e '(+ 2 3)'") == "5\n"


def test_nrepl_answers_on_the_standard_streams_and_not_on_the_host():
    code = '(str (* 6 7) (System/getenv "KEYLESS_SANDBOX"))'
    with running("builder", "nrepl", "--stdio", stderr=subprocess.DEVNULL) as session:
        session.stdin.write(f"d4:code{len(code)}:{code}2:op4:evale")
        session.stdin.flush()
        answer = ""
        while "done" not in answer:
            answer += session.stdout.read(1) or pytest.fail(f"The server ended after {answer!r}.")
        assert answer.startswith("d") and '"42builder"' in answer
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", 7888))


def test_nrepl_ends_if_its_server_does_not_start():
    result = attempt("builder", "nrepl --stdio --middleware '[missing/wrap]'")
    assert result.returncode != 0 and "Could not locate missing" in result.stderr


def test_a_server_inside_is_reached_without_the_gate():
    script = """
        node -e 'const server = require("http").createServer((request, reply) => reply.end("own server"));
          server.listen(0, async () => {
            console.log(await (await fetch("http://localhost:" + server.address().port)).text());
            console.log(await (await fetch("https://git.test/")).text());
            process.exit();
          })'
    """
    assert inside("builder", script).strip().splitlines() == ["own server", "hello from git.test"]
