import subprocess
import sys
from pathlib import Path

import pytest

PLUGINS = Path(__file__).resolve().parents[3] / "plugins"


@pytest.mark.parametrize(
    "modules", ["_cli.main _cli.session _cli.relay _backends.choice _backends.jail.backend", "_backends.jail.keeper"]
)
def test_entering_and_starting_a_jail_import_nothing_heavy(modules):
    """Imports are most of their time. That is why some imports come late."""
    imports = ", ".join(f"module_utils.{name}" for name in modules.split())
    program = f"import sys; sys.path.insert(0, {str(PLUGINS)!r}); import {imports}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-ISB", "-c", program], text=True).split())
    assert "module_utils._backends.jail.guard" in loaded
    assert not loaded & {"argparse", "decimal", "shutil", "tempfile"}
