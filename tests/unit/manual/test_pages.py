"""The manual agrees with the code."""

import re
from urllib.parse import urlsplit

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.keyless.sandbox.plugins.module_utils._model.fields import FIELDS
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.inventory import inventory_problems

from tests.manual import backends, reference
from tests.manual.pages import CHECKOUT, DOCS, blocks, with_files

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("roles/*/README.md"), *DOCS.rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


@pytest.fixture(scope="module")
def modules():
    return reference.modules()


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def test_the_reference_is_current(modules):
    written = {page.name: page.read_text() for page in reference.written()}
    assert written == reference.pages(modules, reference.roles()), "Run `make docs`."


def test_the_table_of_fields_and_back_ends_is_current():
    text = backends.PAGE.read_text()
    assert text == backends.with_table(text), "Run `make docs`."
    assert backends.with_table(text.replace("| `direct` | no | yes | no |\n", "| `gone` | yes | yes | yes |\n")) == text
    assert backends.PAGE not in reference.written()


@each_page
def test_a_file_is_shown_as_it_is(page):
    assert page.read_text() == with_files(page.read_text()), "Run `make docs`."


@each_page
def test_links_lead_somewhere(page):
    for link in map(urlsplit, re.findall(r"\]\(([^)]+)\)", prose(page))):
        target = page.parent / link.path if link.path else page
        assert link.scheme or target.exists()
        if link.fragment and not link.scheme:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert link.fragment in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_hand_written_page():
    table = prose(CHECKOUT / "README.md").partition("## Manual")[2]
    listed = {CHECKOUT / path for path in re.findall(r"\]\(([^)]+)\)", table)}
    assert set(DOCS.rglob("*.md")) - set(reference.written()) - listed == set()


def test_troubleshooting_quotes_messages_that_exist():
    sources = "".join(path.read_text() for path in (*CHECKOUT.glob("plugins/**/*.py"), *CHECKOUT.glob("playbooks/*")))
    quoted = re.findall(r"^\| `([^`]+)` \|", prose(DOCS / "guides/troubleshooting.md"), re.MULTILINE)
    assert quoted
    assert [message for message in quoted if message not in sources] == []


def argument_spec(options):
    return {
        name: {
            **{key: option[key] for key in ("type", "elements", "choices", "required") if key in option},
            **({"options": argument_spec(option["suboptions"])} if "suboptions" in option else {}),
        }
        for name, option in options.items()
    }


def task_problems(tasks, modules):
    return [
        message
        for task in tasks
        for name, module in modules.items()
        if reference.PREFIX + name in task
        for message in ArgumentSpecValidator(argument_spec(module["doc"]["options"]))
        .validate(task[reference.PREFIX + name] or {})
        .error_messages
    ]


def declaration_problems(variables):
    """A fragment is given what it leaves out: a sandbox, a proxy that serves its models, and a host that suits it."""
    if "jail_hosts" in variables:
        (variables,) = variables["jail_hosts"]["hosts"].values()
    if set(variables or {}) <= set(FIELDS):
        variables = {"sandboxes": [{"name": "alpha", **(variables or {})}]}
    models = {name for sandbox in variables.get("sandboxes", []) for name in sandbox.get("models", [])}
    names = [one["sandbox"] for one in variables.get("workstation_sandbox_claude_code", [])]
    host = {
        "ansible_host": "192.0.2.1",
        "keyless_proxy_models": [{"name": name, "provider": "echo"} for name in models],
        "sandboxes": list(dict.fromkeys(names)),
        **variables,
    }
    found = (
        inventory_problems(["host"], {"proxy_hosts": ["host"], group: ["host"]}, lambda _name: host)["host"]
        for group in ("workstations", "jail_hosts")
    )
    return min(found, key=len)


def problems_of(block, modules):
    block = re.sub(r"\{\{ (vault_\w+|lookup\('ansible.builtin.env', '\w+'\)) }}", "key", block)
    example = yaml.safe_load(re.sub(r"\{\{ ansible_host }}", "192.0.2.1", block))
    if isinstance(example, list):
        return task_problems([task for item in example for task in item.get("tasks", [item])], modules)
    return declaration_problems(example)


@each_page
def test_yaml_examples_are_valid(page, modules, tmp_path, monkeypatch):
    # The files that `home` lists must exist.
    monkeypatch.setenv("HOME", str(tmp_path))
    with_home = (block for block in blocks(page, "yaml") if "home:" in block and "keyless.sandbox." not in block)
    for name in re.findall(r"~/([\w./-]+)", "".join(with_home)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    assert [problem for block in blocks(page, "yaml") for problem in problems_of(block, modules)] == []


@pytest.mark.parametrize("block", ["sandboxes: [{name: a, egres: []}]", "- keyless.sandbox.pf_anchor: {nam: a}"])
def test_a_faulty_example_would_be_noticed(block, modules):
    assert problems_of(block, modules)
