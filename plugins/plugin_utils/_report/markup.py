"""Build HTML and SVG. Whatever `tag` has not made itself is text, so nothing depends on remembering to escape it."""

from __future__ import annotations

import html
from dataclasses import dataclass

from ...module_utils._base.display import printable

_VOID = ("meta", "br")


@dataclass(frozen=True)
class Markup:
    source: str


def _escaped(value: object) -> str:
    """Characters that cannot be seen, or that turn the text around, are spelt out."""
    text = str(value).encode("utf-8", "backslashreplace").decode()
    return html.escape(printable(text.replace("\r\n", "\n"), keep="\n\t\\"))


def _source(child: object) -> str:
    if isinstance(child, (list, tuple)):
        return "".join(map(_source, child))
    return "" if child is None else child.source if isinstance(child, Markup) else _escaped(child)


def tag(element: str, *children: object, **attributes: object) -> Markup:
    """`class_` is `class`, and `aria_label` is `aria-label`. A child or an attribute that is None is left out."""
    given = {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items() if value is not None}
    start = element + "".join(f' {name}="{_escaped(value)}"' for name, value in given.items())
    return Markup(f"<{start}>" if element in _VOID else f"<{start}>{_source(children)}</{element}>")


def table(headings: list[str], rows: list[list[object]], kind: str, numbers: tuple[str, ...] = ()) -> Markup:
    """Each cell knows its heading, since a narrow window shows a row as a list."""
    classes = ["number" if heading in numbers else None for heading in headings]
    head = tag("tr", [tag("th", heading, scope="col", class_=one) for heading, one in zip(headings, classes)])
    body = [
        tag(
            "tr",
            [tag("td", tag("div", cell), data_label=h, class_=one) for cell, h, one in zip(row, headings, classes)],
        )
        for row in rows
    ]
    return tag("table", tag("thead", head), tag("tbody", body), class_=kind)
