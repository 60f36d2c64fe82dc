"""Ansible loads this before a run's first task. It reports nothing."""

import hashlib
import importlib
import os
import runpy
from pathlib import Path

from ansible import constants, release
from ansible.plugins.callback import CallbackBase
from ansible.utils.collection_loader import _collection_finder


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "reuse"

    def v2_playbook_on_start(self, playbook):
        # That is to keep the checkout clean. What a module starts on the host may keep its bytecode, as for a user.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        compiled_once = runpy.run_path(str(Path(__file__).parents[1] / "compiled_once.py"))
        _collection_finder.compile = compiled_once["compile_once"]
        packed = Path(compiled_once["CACHE"], f"modules-{fingerprint()}")
        packed.mkdir(exist_ok=True)
        own = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")
        if not own.exists():
            own.symlink_to(packed)


def fingerprint():
    """Ansible knows a packed module only by its name, which another copy of the collection has too."""
    (collection,) = importlib.import_module("ansible_collections.keyless.sandbox").__path__
    digest = hashlib.sha256(release.__version__.encode())
    for path in sorted(Path(collection).glob("plugins/module*/**/*.py")):
        digest.update(bytes(path) + path.read_bytes())
    return digest.hexdigest()
