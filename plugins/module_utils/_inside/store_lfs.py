"""Put the files of a git pack, from standard input, where Git LFS looks for them. It runs on its own, as the agent."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path


def main() -> None:
    store = Path(os.fsdecode(subprocess.check_output(["git", "rev-parse", "--git-common-dir"])[:-1])).absolute() / "lfs"
    store.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=store) as scratch:
        env, draft = {**os.environ, "GIT_OBJECT_DIRECTORY": scratch}, Path(scratch, "draft")
        subprocess.run(["git", "index-pack", "--stdin"], env=env, stdout=subprocess.DEVNULL, check=True)
        listing = ["git", "cat-file", "--batch-all-objects", "--batch-check=%(objectname)"]
        for blob in subprocess.check_output(listing, env=env, text=True).split():
            digest = hashlib.sha256()
            with draft.open("w+b") as file:
                subprocess.run(["git", "cat-file", "blob", blob], env=env, stdout=file, check=True)
                file.seek(0)
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
            name = digest.hexdigest()
            (directory := store / "objects" / name[:2] / name[2:4]).mkdir(parents=True, exist_ok=True)
            draft.replace(directory / name)


if __name__ == "__main__":
    main()
