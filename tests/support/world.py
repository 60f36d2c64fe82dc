"""What a test host holds before the first run: an operator with projects, and the stand-in servers."""

import subprocess
import sys
import time
from pathlib import Path

HOME = Path("/home/operator")
SITE = HOME / "site"
LIVE = HOME / "live [1] *"
INTERNET = Path("/tmp/internet")
PROVIDER_LOG = Path("/tmp/provider.jsonl")
ACCOUNT = "keyless-operator"


def as_operator(*command, cwd=HOME):
    options = {"user": ACCOUNT, "group": ACCOUNT, "env": {"HOME": str(HOME), "PATH": "/usr/bin:/bin"}}
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True, **options).stdout


def install_packages():
    subprocess.run(["apt-get", "-qq", "update"], check=False)
    install = [
        "apt-get",
        "-qq",
        "install",
        "--no-install-recommends",
        "openssh-server",
        "openssl",
        "git",
        "git-lfs",
        "sudo",
        "tmux",
    ]
    subprocess.run(["env", "DEBIAN_FRONTEND=noninteractive", *install], check=True, stdout=subprocess.DEVNULL)


def make_projects():
    subprocess.run(["useradd", "--user-group", "--create-home", "--home-dir", HOME, ACCOUNT], check=True)
    script = """
        echo operator-private-note > note.txt
        git config --global user.name Operator
        git config --global user.email operator@keyless.invalid
        for project in "$@"; do
            mkdir -p "$project/api" && cd "$project" && git init -q
            echo hello > index.html
            echo EXAMPLE=1 > .env.example
            ln -s ../note.txt link
            git add -A && git commit -qm First
            echo TOKEN=dotenv-secret | tee .env api/.env.local .npmrc
            git remote add origin https://me:remote-secret@git.test/project.git
            git config http.https://git.test/.extraheader "Authorization: Basic header-secret"
        done
        chmod 700 "$HOME"
    """
    as_operator("sh", "-ec", script, "sh", SITE, LIVE)


def start_servers():
    commands = {
        "internet": ["--dir", INTERNET],
        "provider": ["--port", "9100", "--log", PROVIDER_LOG],
    }
    for name, options in commands.items():
        with open(f"/tmp/{name}.out", "w") as log:
            command = [sys.executable, "-m", f"tests.support.{name}", *options]
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    for _attempt in range(600):
        if (INTERNET / "ready").exists():
            return
        time.sleep(0.1)
    sys.exit(Path("/tmp/internet.out").read_text())


if __name__ == "__main__":
    if not Path("/run/keyless-test-host").exists():
        sys.exit("This changes the machine, so it runs only in a test host. Use `make test`.")
    if not HOME.exists():
        install_packages()
        make_projects()
        start_servers()
