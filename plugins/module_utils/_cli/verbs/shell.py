"""`keyless shell`."""

from ..session import run_in
from ..verb import ENDS_AS_ITS_COMMAND, NAME, Verb

VERB = Verb(
    lambda options: run_in(options.name, ["bash"]), "open a shell in a sandbox", [NAME], ["alpha"], ENDS_AS_ITS_COMMAND
)
