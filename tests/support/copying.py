"""Make copies on a deployed host as a task does, but with no agent in them."""

import subprocess
from pathlib import Path

REGISTER = Path("/var/lib/keyless/copies")
PREAMBLE = """
import os, sys
sys.path.insert(0, os.path.realpath("/opt/keyless/lib/current"))
from keyless._backends.choice import for_this_host
from keyless._base.errors import KeylessError
from keyless._sandbox.copying import making, places
backend = for_this_host()
"""
MAKE = """
try:
    name = places.new_name(backend, sys.argv[1])
    places.claim(making.of_baseline(backend, name, sys.argv[1]))
    failures = making.make(backend, name, lambda warning: print(warning, file=sys.stderr))
except KeylessError as error:
    sys.exit(str(error))
print(name)
sys.exit("".join(failures) or 0)
"""


def start(script, *words):
    """With the interpreter of the `keyless` command."""
    python = Path("/usr/local/bin/keyless").read_text().splitlines()[0].removeprefix("#!").split()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*python, "-c", PREAMBLE + script, *words], text=True, **pipes)


def make(template, count=1):
    """All at once. Returns their names, oldest first."""
    makers = [start(MAKE, template) for _ in range(count)]
    outputs = [each.communicate(timeout=300) for each in makers]
    assert [each.returncode for each in makers] == [0] * count, outputs
    return sorted((name.strip() for name, _ in outputs), key=lambda name: (len(name), name))


def refusal_to_make(template):
    maker = start(MAKE, template)
    name, error = maker.communicate(timeout=300)
    assert (maker.returncode, name) == (1, ""), error
    return error


def copies_of(template):
    return sorted(path.stem for path in REGISTER.glob(f"{template}-*.json"))
