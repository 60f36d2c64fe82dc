import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import day, first_release
from tests.support.deployment import CHECKOUT
from tests.support.world import PROVIDER_LOG

pytest.register_assert_rewrite("tests.upgrade.story")


def pytest_runtest_setup():
    if os.geteuid() != 0 or not Path("/run/keyless-test-host").exists():
        pytest.skip("It needs a throwaway host, which `make test` provides.")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    return first_release.unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def surroundings():
    """The project that the sandboxes clone, and the stand-in provider."""
    subprocess.run(["sh", "-ec", day.REPOSITORY.format(path="/srv/project")], check=True)
    command = [sys.executable, "-m", "tests.support.provider", "--port", "9100", "--log", PROVIDER_LOG]
    with subprocess.Popen(command, cwd=CHECKOUT) as provider:
        yield
        provider.terminate()
