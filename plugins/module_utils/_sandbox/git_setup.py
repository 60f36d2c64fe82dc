"""The settings of git and ssh in a sandbox."""

from __future__ import annotations

from .._model.sandbox import Confinement
from .places import Places

# git asks the helpers in this order.
_TOKEN_SCOPES = {"GH_TOKEN": ' "https://github.com"', "GITLAB_TOKEN": ' "https://gitlab.com"', "GIT_TOKEN": ""}
_HELPER = """!f() { [ "$1" != get ] || printf 'username=%s\\npassword=%s\\n' "${GIT_USERNAME:-git}" "$TOKEN"; }; f"""


def _git_quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def gitconfig(sandbox: Confinement) -> str:
    """It names the variables that hold tokens, never a token."""
    helpers = "".join(
        f"[credential{scope}]\n\thelper = {_git_quote(_HELPER.replace('TOKEN', variable))}\n"
        for variable, scope in _TOKEN_SCOPES.items()
        if variable in sandbox.secrets
    )
    # Apple's git would otherwise hand each token to the Keychain.
    helpers = helpers and f"[credential]\n\thelper =\n{helpers}"
    return (
        f"[user]\n\tname = {_git_quote(sandbox.git.name)}\n\temail = {_git_quote(sandbox.git.email)}\n"
        f"[init]\n\tdefaultBranch = main\n[safe]\n\tdirectory = *\n{helpers}"
    )


def ssh_config(has_key: bool, places: Places) -> str:
    identity = f'\tIdentityFile "{places.ssh_key}"\n' if has_key else ""
    return (
        "Include ~/.ssh/config\nHost *\n"
        f"\tProxyCommand {places.tunnel.format(gate=places.gate, port=places.egress_port)}\n"
        f"\tStrictHostKeyChecking accept-new\n{identity}"
    )
