"""`keyless git`."""

from ..git_service import REQUESTS, git
from ..verb import Verb, argument, flag

VERB = Verb(
    git,
    "serve `git fetch keyless::NAME` and `git push keyless::NAME`",
    [
        argument("name", metavar="NAME", nargs="?", help="the sandbox"),
        argument("request", nargs="?", choices=REQUESTS, help="base prints the commit at which the clone began"),
        argument("commits", metavar="COMMIT", nargs="*", help="for receive-pack: those that you are pushing"),
        flag("--helper", "print git-remote-keyless, for a machine that reaches this one through SSH"),
    ],
    ["alpha base", "--helper > ~/.local/bin/git-remote-keyless"],
    "git asks for upload-pack and receive-pack by itself, through git-remote-keyless.\n`keyless fetch` asks for work.",
)
