"""A stand-in for GitHub's gh. It notes each call in a file, and remembers the pull request that it has opened."""

import json

URL = "https://forge.invalid/me/site/pull/1"
_PROGRAM = f"""#!/usr/bin/env python3
import json, os, pathlib, sys

here, words = pathlib.Path(sys.argv[0]).parent, sys.argv[1:]
if os.environ.get("GH_TOKEN") != "mine":
    sys.exit("To get started with GitHub CLI, please run: gh auth login")
with open(here / "gh.jsonl", "a") as log:
    print(json.dumps(dict(words=words, body=sys.stdin.read(), uid=os.getuid(), repo=os.getenv("GH_REPO"))), file=log)
if words[1] == "create":
    (here / "opened").touch()
if (here / "opened").exists():
    print("{URL}")
"""


def install(directory):
    (directory / "gh").write_text(_PROGRAM)
    (directory / "gh").chmod(0o755)


def creations(directory):
    log = directory / "gh.jsonl"
    calls = map(json.loads, log.read_text().splitlines() if log.exists() else ())
    return [call for call in calls if call["words"][1] == "create"]
