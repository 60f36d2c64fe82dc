import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import compiled_once

SYSTEM_PYTHON = "/usr/bin/python3"


def install():
    packages = Path(subprocess.getoutput(f"{SYSTEM_PYTHON} -c 'import site; print(site.getsitepackages()[0])'"))
    packages.mkdir(parents=True, exist_ok=True)
    subprocess.run([SYSTEM_PYTHON, "-m", "py_compile", shutil.copy(compiled_once.__file__, packages)], check=True)
    (packages / "compiled_once.pth").write_text("import compiled_once; compiled_once.in_zip_files()\n")
    os.mkdir(compiled_once.CACHE, 0o700)


def main(*command):
    if not command:
        return sys.modules[__package__].__doc__
    # A simulated Mac has no /run.
    if not any(map(os.path.exists, ("/run/keyless-test-host", "/var/run/stand-ins"))):
        return "This changes the system's Python, so it runs only in a test host."
    if not os.path.exists(compiled_once.CACHE):
        install()
    os.environ["ANSIBLE_CALLBACK_PLUGINS"] = str(Path(__file__).with_name("callbacks"))
    return os.execvp(command[0], command)


sys.exit(main(*sys.argv[1:]))
