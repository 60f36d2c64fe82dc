from pathlib import Path

import pytest


def pytest_configure(config):
    # run.sh runs the two kinds side by side.
    config.addinivalue_line("markers", "proxy_only: it uses no sandbox and no gate")
    config.addinivalue_line("markers", "without_proxy: it calls no model and leaves the deployment as it is")


def pytest_runtest_setup(item):
    if not Path("/run/keyless-test-host").exists():
        pytest.skip("It needs a converged test host, which `make integration` provides.")
