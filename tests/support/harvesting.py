"""A task's copy as plain directories, with the real git in the operator's repository and in the agent's."""

from types import SimpleNamespace

from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.backend import BASELINE, Snapshot
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import harvest, harvest_store
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.work import Origin, Work

from tests.support.cloning import TOKEN, cloned
from tests.support.declaration import declared
from tests.support.exporting import sh

NAME = "alpha-1"


class Copy:
    """It is its own back end, as far as saving needs one."""

    def __init__(self, place, source, setup="", **workspace):
        self.source, self.exists, self.labels = source, True, [BASELINE]
        self.baseline, self.now, self.home = cloned(source, place, **workspace)[0], place / "now", place / "home"
        sh(self.baseline, f"{setup}\ncp -a . {self.now}; mkdir {self.home}")
        self._work = Work(place, "home", self.now, place / "origin.json")
        self._work.save(Origin(str(source)))
        sandbox = declared(name=NAME, workspace={"src": str(source), **workspace}, secrets={"GIT_TOKEN": TOKEN})
        self.settings = SimpleNamespace(find=lambda _name: SimpleNamespace(sandbox=sandbox))
        self.snapshots = SimpleNamespace(
            workspaces=lambda _name, _label: (self.baseline, self.now),
            listing=lambda _name: [Snapshot(label, 0) for label in self.labels],
        )

    def work(self, _name):
        return self._work

    def with_files(self):
        return [NAME] * self.exists

    def does(self, script):
        """What is saved once the agent has run it."""
        sh(self.now, script)
        harvest.save(self, NAME)
        return harvest_store.load(NAME)

    def is_all_saved(self):
        return harvest.is_all_saved(self, NAME)

    def show(self, what):
        """In the source, from the stored pack alone."""
        pack = harvest_store.parts(NAME) / harvest_store.load(NAME).pack
        return sh(self.source, f"git index-pack --stdin --strict < {pack} > /dev/null; git show {what}")
