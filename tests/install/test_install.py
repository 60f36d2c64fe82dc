"""Installing into another repository. Nothing here changes this machine."""

import ast
import json
import shlex
import shutil
import sys

import pytest
import yaml

from tests.install.project import INSTALLED, Project, make_repository
from tests.manual.pages import commands

PAGE = "guides/install.md"


@pytest.fixture(scope="module")
def project(tmp_path_factory, tarball):
    project = Project(tmp_path_factory.mktemp("project"))
    shutil.copy(tarball, project.directory)
    project.run("sh", "-c", *commands(PAGE, ".tar.gz"))
    return project


def contents(project):
    files = (path for path in (project / INSTALLED).rglob("*") if path.is_file() and path.suffix != ".pyc")
    # The two lists are in no fixed order.
    kept = (path for path in files if path.name not in ("FILES.json", "MANIFEST.json"))
    return {str(path.relative_to(project.directory)): path.read_bytes() for path in kept}


def test_only_the_product_is_shipped(project):
    assert {path.name for path in (project / INSTALLED).iterdir()} == {
        *("CHANGELOG.md", "CONTRIBUTING.md", "FILES.json", "LICENSE", "MANIFEST.json", "README.md"),
        *("catalog", "docs", "inventory.example", "meta", "playbooks", "plugins", "roles"),
    }


def test_a_git_url_installs_the_same_files(project, tmp_path):
    other, repository = Project(tmp_path / "project"), make_repository(tmp_path / "repository")
    requirements = yaml.safe_load((other / "requirements.yml").read_text())
    requirements["collections"][0]["name"] = repository.as_uri()
    (other / "requirements.yml").write_text(yaml.safe_dump(requirements))
    other.run(*shlex.split(*commands(PAGE, "requirements.yml")))
    assert contents(other) == contents(project)


def test_it_needs_nothing_but_ansible_core(project):
    """Not netaddr, above all, which Ansible's own address filters want."""
    imported = set()
    for path in (project / INSTALLED).glob("plugins/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"ansible"}
    assert json.loads((project / INSTALLED / "MANIFEST.json").read_text())["collection_info"]["dependencies"] == {}
    assert "No module named 'netaddr'" in project.run("python", "-c", "import netaddr", succeeds=False)


def test_an_ini_inventory_is_checked(project):
    assert "no variable `sandboxes`" not in project.play("keyless.sandbox.validate")
    (project / "faulty.ini").write_text((project / "hosts.ini").read_text().replace('["echo"]', '["ecko"]'))
    output = project.play("-i", "faulty.ini", "keyless.sandbox.validate", succeeds=False)
    assert "does not serve 'ecko'" in output


def test_a_yaml_inventory_with_other_hosts_is_checked(project):
    (project / "others.ini").write_text("[web]\nwww own_variable='{{ undefined_here }}'\n")
    inventories = ["-i", f"{INSTALLED}/docs/examples/hand-made/hosts.yml", "-i", "others.ini"]
    vault = ["-e", "vault_master_key=sk-test vault_gh_token=token"]
    assert "failed=0" in project.play(*inventories, *vault, "keyless.sandbox.validate")


def test_variables_that_ansible_passes_over_bring_a_warning(project):
    (project / "own/group_vars").mkdir(parents=True)
    (project / "own/group_vars/workstations.yml").write_text("sandboxes: [alpha]\n")
    (project / "own/check.yml").write_text("- import_playbook: keyless.sandbox.validate\n")
    (project / "bare.ini").write_text("[workstations]\nlaptop\n")
    assert "laptop has no variable `sandboxes`" in project.play("-i", "bare.ini", "own/check.yml")


def test_the_playbooks_find_their_roles_and_modules(project):
    project.play("--syntax-check", "agents.yml", "roles.yml", "keyless.sandbox.teardown")


def test_modules_work_without_the_roles(project):
    tasks = [
        {"keyless.sandbox.claude_code_settings": {"dest": str(project / "settings.json"), "hosts": ["a.example"]}},
        {"keyless.sandbox.seatbelt_profile": {"dest": str(project / "site.sb"), "write": ["/Users/me/site"]}},
    ]
    play = {"hosts": "localhost", "gather_facts": False, "tasks": tasks}
    (project / "modules.yml").write_text(yaml.safe_dump([play]))
    assert "changed=2" in project.play("modules.yml")
    assert json.loads((project / "settings.json").read_text())["sandbox"]["enabled"]
    assert "(deny default" in (project / "site.sb").read_text()
