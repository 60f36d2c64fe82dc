"""The static checks. With --quick, only those that take seconds."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
QUICK = [
    ["ruff", "check", "."],
    ["ruff", "format", "--check", "."],
    ["mypy"],
    ["lint-imports", "--no-cache", "--no-logo"],
]
# ruff checks these.
NOT_SHIPPED = ["--exclude", "tests/", "--exclude", "molecule/"]
# ansible-test would download pip's bootstrap script from Ansible's own server. Python ships one that serves as well.
PIP_BOOTSTRAP = """
import ensurepip, glob, os, runpy, sys, sysconfig
places = [os.path.dirname(ensurepip.__file__) + "/_bundled", sysconfig.get_config_var("WHEEL_PKG_DIR") or ""]
sys.path.insert(0, next(wheel for place in places for wheel in glob.glob(os.path.join(place, "pip-*.whl"))))
sys.argv[1:] = ["install", "--ignore-installed", *(word for word in sys.argv[1:] if not word.startswith("--no-"))]
runpy.run_module("pip", run_name="__main__")
"""


def passes(command, directory=CHECKOUT, **variables):
    print("$", *command, flush=True)
    environment = {**os.environ, "NO_COLOR": "1", **variables}
    result = subprocess.run(
        command, cwd=directory, env=environment, input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(result.stdout, end="", flush=True)
    return result.returncode == 0


def copy_as_installed(root):
    """Ansible's checks need a real ansible_collections/keyless/sandbox, not the checkout's link to itself."""
    target = root / "ansible_collections/keyless/sandbox"
    listing = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=CHECKOUT, text=True)
    for name in filter(None, listing.split("\0")):
        if not name.startswith("collections/") and os.path.lexists(CHECKOUT / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy
            copy(CHECKOUT / name, target / name)
    subprocess.run(["git", "init", "--quiet"], cwd=target, check=True)
    return target


def ansible_checks():
    home = CHECKOUT / ".cache/ansible-test"
    bootstrap = home / ".ansible/test/cache/get_pip_24_2.py"
    bootstrap.parent.mkdir(parents=True, exist_ok=True)
    bootstrap.write_text(PIP_BOOTSTRAP)
    with tempfile.TemporaryDirectory() as root:
        copy = copy_as_installed(Path(root))
        python = "{}.{}".format(*sys.version_info)
        docs_lint = ["antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", "."]
        return [
            passes(["ansible-lint", "--offline", "--profile", "production"], copy, ANSIBLE_COLLECTIONS_PATH=root),
            passes(docs_lint, copy, ANSIBLE_COLLECTIONS_PATH=root),
            passes(["ansible-test", "sanity", "--local", "--python", python, *NOT_SHIPPED], copy, HOME=str(home)),
        ]


if __name__ == "__main__":
    results = [passes(command) for command in QUICK]
    if "--quick" not in sys.argv:
        results += [*ansible_checks(), passes([sys.executable, "tests/actionlint.py"])]
    sys.exit(not all(results))
