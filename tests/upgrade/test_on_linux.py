"""A workstation and its proxy go from the first release to this one."""

import pytest

from tests.support import deployment
from tests.support.deployment import CHECKOUT
from tests.upgrade import story

BOTH = "mini,laptop"


class Workstation(story.Host):
    name, ready = "laptop", "idle"
    work, chat = staticmethod(deployment.inside), staticmethod(deployment.chat)

    def directory(self, name):
        return deployment.WORK / name


@pytest.fixture(scope="module")
def upgrade(released, surroundings):
    host = Workstation()
    host.site(released, hosts=BOTH)
    story.use(host)
    before = story.look(host)
    # With the probes, which show that the old sandboxes are still confined.
    first_run = host.play(CHECKOUT, "site", hosts=BOTH)
    yield story.Upgrade(host, before, story.look(host), first_run, host.site(CHECKOUT, hosts=BOTH))
    # A jail host's gate can then take this one's place, and is spared installing a proxy.
    host.play(CHECKOUT, "teardown", workstation_sandbox_discard_work=True)


class TestAWorkstation(story.Findings):
    pass
