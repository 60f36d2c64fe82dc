"""The table of which back end enforces which field, from the table that validation follows."""

import re
import sys

from .pages import CHECKOUT, DOCS
from .reference import table

sys.path.insert(0, str(CHECKOUT / "collections"))
from ansible_collections.keyless.sandbox.plugins.module_utils._model import fields

PAGE = DOCS / "reference/declaration.md"
_TABLE = re.compile(r"(<!-- table: \S+/fields.py -->\n)(\|.*\n)+")


def with_table(text):
    header = ["Field", *(title.removeprefix("a ") for title in fields.BACKENDS.values())]
    # A field that only has parts is left out.
    listed = (row for row in fields.TABLE if row.name != "limits")
    rows = ([f"`{row.name}`", *("yes" if each in row.backends else "no" for each in fields.BACKENDS)] for row in listed)
    return _TABLE.sub(lambda found: found[1] + table(header, rows) + "\n", text)
