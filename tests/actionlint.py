"""Check the workflows with conda-forge's actionlint, which is installed on first use."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
VERSION = "1.7.12"
PREFIX = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "keyless-tests", f"actionlint-{VERSION}")


def install():
    sys.path.insert(0, str(CHECKOUT))
    from plugins.module_utils._systems import runtimes

    PREFIX.parent.mkdir(parents=True, exist_ok=True)
    runtimes.unpack_conda(PREFIX, [f"actionlint =={VERSION}"])


if __name__ == "__main__":
    if not (PREFIX / "bin/actionlint").exists():
        install()
    workflows = sorted((CHECKOUT / ".github/workflows").glob("*.yml"))
    sys.exit(subprocess.run([PREFIX / "bin/actionlint", *workflows], check=False).returncode)
