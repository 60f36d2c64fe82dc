"""What `keyless eval` can be asked for."""

from __future__ import annotations

from typing import NamedTuple

ENGINES = ("deno", "pyodide", "capsicum")
#: The inventory variable that has site.yml install them.
VARIABLE = "sandbox_eval_engines"


class Limits(NamedTuple):
    """Each field is an option of the command. Sizes are in bytes."""

    timeout: float = 10
    memory: int = 512 << 20
    max_input: int = 1 << 20
    max_output: int = 1 << 20
