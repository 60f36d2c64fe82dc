"""The reference pages, from the modules' documentation and the roles' argument specs."""

import json
import os
import re
import subprocess

import yaml

from .pages import CHECKOUT, DOCS

DIRECTORY = DOCS / "reference"
PREFIX = "keyless.sandbox."
NOTICE = "<!-- `make docs` writes this page from {}. -->"


def written():
    """The pages that `make docs` wrote. The others in their directory are written by hand."""
    return [page for page in DIRECTORY.glob("*.md") if NOTICE.partition("{}")[0] in page.read_text()]


def modules():
    names = [PREFIX + path.stem for path in sorted(CHECKOUT.glob("plugins/modules/[a-z]*.py"))]
    env = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "collections")}
    command = ["ansible-doc", "--json", "--type", "module", *names]
    found = json.loads(subprocess.run(command, env=env, input="", capture_output=True, text=True, check=True).stdout)
    return {name.removeprefix(PREFIX): found[name] for name in names}


def roles():
    specs = sorted(CHECKOUT.glob("roles/[a-z]*/meta/argument_specs.yml"))
    return {path.parts[-3]: yaml.safe_load(path.read_text())["argument_specs"]["main"] for path in specs}


def _markup(found):
    kind, text = found[1], re.sub(r"\\(.)", r"\1", found[2])
    if kind == "M" and text.startswith(PREFIX):
        return f"[`{text.removeprefix(PREFIX)}`]({text.removeprefix(PREFIX)}.md)"
    return f"`{text}`"


def _paragraphs(text):
    texts = [text] if isinstance(text, str) else text
    return [re.sub(r"\b(RV|[CEMOV])\(((?:[^)\\]|\\.)*)\)", _markup, " ".join(each.split())) for each in texts]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _literal(value):
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def _meaning(field):
    sentences = _paragraphs(field["description"])
    if field.get("required"):
        sentences.insert(0, "**Required.**")
    if "choices" in field:
        sentences.append(f"Choices: {', '.join(map(_literal, field['choices']))}.")
    if field.get("default") not in (None, "", [], {}):
        sentences.append(f"Default: {_literal(field['default'])}.")
    if field.get("returned") not in (None, "success", "always"):
        sentences += _paragraphs(f"Returned: {field['returned']}.")
    return " ".join(sentences)


def _rows(fields, prefix=""):
    for name, field in fields.items():
        kind = field.get("type", "str") + (f" of {field['elements']}" if "elements" in field else "")
        yield [f"`{prefix}{name}`", kind, _meaning(field)]
        inner = field.get("suboptions") or field.get("contains") or {}
        repeated = [key for key in inner if inner[key] == fields.get(key)]
        yield from _rows({key: inner[key] for key in inner if key not in repeated}, f"{prefix}{name}.")
        if repeated:
            yield [f"`{prefix}{name}.*`", "", f"As outside it: {', '.join(map(_literal, repeated))}."]


def _list(title, items):
    return [f"## {title}", "\n".join(f"- {item}" for item in _paragraphs(items))] if items else []


def _opening(name, source, spec):
    summary = _paragraphs(spec["short_description"])[0]
    return [f"# {PREFIX}{name}", NOTICE.format(source), f"{summary}.", *_paragraphs(spec["description"])]


def _module_page(name, module):
    doc, header = module["doc"], ["Name", "Type", "Meaning"]
    modes = [f"{name.replace('_', ' ').capitalize()}: {each['support']}." for name, each in doc["attributes"].items()]
    return [
        *_opening(name, f"plugins/modules/{name}.py", doc),
        *_list("Requirements", doc.get("requirements")),
        "## Options",
        table(header, _rows(doc["options"])),
        *_list("Notes", [" ".join(modes), *doc.get("notes", [])]),
        "## Examples",
        f"```yaml\n{module['examples'].strip()}\n```",
        *(["## Return values", table(header, _rows(module["return"]))] if module["return"] else []),
    ]


def _role_page(name, spec):
    rows = ([f"`{variable}`", _meaning(field)] for variable, field in spec["options"].items())
    return [
        *_opening(name, f"roles/{name}/meta/argument_specs.yml", spec),
        "## Variables",
        table(["Name", "Meaning"], rows),
    ]


def _index(kind, specs):
    rows = ([f"[`{name}`]({name}.md)", *_paragraphs(spec["short_description"])] for name, spec in specs.items())
    return [f"## {kind}s", table([kind, "Purpose"], rows)]


def pages(modules, roles):
    """The text of each, by file name."""
    index = [
        "# Roles and modules",
        NOTICE.format("the specs of the roles and modules"),
        "`ansible-doc` shows the same. The fields of `sandboxes` are in [the declaration](declaration.md).",
        *_index("Role", roles),
        *_index("Module", {name: module["doc"] for name, module in modules.items()}),
    ]
    parts = {
        "README": index,
        **{name: _role_page(name, spec) for name, spec in roles.items()},
        **{name: _module_page(name, module) for name, module in modules.items()},
    }
    return {f"{name}.md": "\n\n".join(paragraphs) + "\n" for name, paragraphs in parts.items()}
