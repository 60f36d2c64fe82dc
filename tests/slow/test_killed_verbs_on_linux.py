"""A snapshot, a reset and a refresh are killed before each of their changes."""

import pytest

from tests.slow import interrupted
from tests.support.deployment import INVENTORY, WORK, inside, playbook
from tests.support.world import HOME, as_operator

SOURCE = HOME / "killed"


@pytest.fixture(scope="module", autouse=True)
def sandbox():
    as_operator("mkdir", "-p", str(SOURCE))
    declared = {"name": "killed", "agent": "shell", "workspace": str(SOURCE)}
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"extra_sandboxes": [declared]})


@pytest.mark.parametrize("words", interrupted.VERBS, ids=" ".join)
def test_the_next_command_finds_a_whole_state(words):
    undone, finished = interrupted.check("killed", words, SOURCE, WORK / "killed/workspace", WORK / "killed/home")
    print(f"It was killed {undone + finished} times.")
    assert undone and (finished or words[0] == "snapshot")
    inside("killed", "touch ~/more more")
    assert not [*WORK.glob(".killed*"), *(WORK / "killed/snapshots").glob(".*")]
