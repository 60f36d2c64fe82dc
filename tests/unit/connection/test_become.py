import pytest
from ansible.plugins.become import sudo as builtin
from ansible_collections.keyless.sandbox.plugins.become import sudo
from yaml import safe_load

PROMPT = "[sudo via ansible, key=abc] password:"


@pytest.fixture
def become():
    plugin = sudo.BecomeModule()
    plugin.prompt, plugin.get_option = PROMPT, {"become_pass": "secret"}.get
    return plugin


@pytest.mark.parametrize("shown", [PROMPT, f"[sudo: {PROMPT}] Password: ", f"[sudo: {PROMPT}] Mot de passe : "])
def test_either_programs_prompt_is_answered_and_left_out_of_the_tasks_errors(become, shown):
    assert become.check_password_prompt(f"a lecture\n{shown}".encode())
    assert become.strip_become_prompt(f"a lecture\n{shown}ls: no such file\n".encode()) == b"ls: no such file\n"


@pytest.mark.parametrize("shown", ["Password: ", f"[sudo: {PROMPT.replace('abc', 'xyz')}] Password: ", f"-p {PROMPT}"])
def test_no_other_prompt_gets_the_password(become, shown):
    assert not become.check_password_prompt(shown.encode())


def test_it_takes_every_setting_that_ansibles_own_takes():
    def settings(module):
        options, kept = safe_load(module.DOCUMENTATION)["options"], ("default", "vars", "env", "ini", "keyword")
        return {name: [option.get(key) for key in kept] for name, option in options.items()}

    assert settings(sudo) == settings(builtin)
