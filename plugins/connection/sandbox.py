# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: sandbox
author: The keyless.sandbox maintainers (@keyless)
short_description: Run tasks in a sandbox, through a connection to its host
description:
  - Connects to the sandbox's host, becomes root there, and starts each command with C(keyless run).
  - The sandbox needs no sshd. Files pass through the standard streams of a process inside, so the host opens no path
    of the sandbox's.
  - The inventory plugin P(keyless.sandbox.sandboxes#inventory) sets all of this up for the declared sandboxes.
notes:
  - Tasks run as the agent, which can tamper with them and with what they return. Give them no secret.
  - The variables begin with C(ansible_ssh_) because Ansible lets no fact replace those, and the agent can forge facts.
  - Whatever a command leaves running ends with it, so C(async) does not work.
extends_documentation_fragment:
  - ansible.builtin.connection_pipelining
options:
  sandbox:
    description: The sandbox's name on its host. It must be set.
    type: str
    vars:
      - name: ansible_ssh_keyless_sandbox
  host:
    description: The sandbox's host, as SSH knows it, unless O(host_variables) has an C(ansible_host). It must be set.
    type: str
    vars:
      - name: ansible_ssh_keyless_host
  host_variables:
    description:
      - How to reach the host and become root there, in Ansible's usual variables, such as C(ansible_user),
        C(ansible_port), C(ansible_connection) and C(ansible_become_password).
      - With C(ansible_become) false, C(keyless) calls sudo by itself, which must then need no password.
    type: dict
    default: {}
    vars:
      - name: ansible_ssh_keyless_host_variables
  root:
    description: Run as the jail's root, with none of the sandbox's C(env) and C(secrets). FreeBSD only.
    type: bool
    default: false
    vars:
      - name: ansible_ssh_keyless_root
"""

EXAMPLES = r"""
all:
  hosts:
    alpha:
      ansible_connection: keyless.sandbox.sandbox
      ansible_ssh_keyless_sandbox: alpha
      ansible_ssh_keyless_host: hydra.example.org
      ansible_ssh_keyless_host_variables: {ansible_user: admin}
"""

import secrets
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError, AnsibleFileNotFound
from ansible.plugins.connection import ConnectionBase

from ..plugin_utils._connection import commands
from ..plugin_utils._connection.host import Host

_INVENTORY = "keyless.sandbox.sandboxes"


class Connection(ConnectionBase):
    transport = "keyless.sandbox.sandbox"
    has_pipelining = True
    has_tty = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._keywords: Mapping[str, Any] = {}
        self._host: Host | None = None

    def set_options(self, task_keys: Any = None, var_options: Any = None, direct: Any = None) -> None:
        super().set_options(task_keys=task_keys, var_options=var_options, direct=direct)
        # The next item of a loop may name another host.
        self.close()
        self._keywords = task_keys or {}

    def get_option(self, option: str, hostvars: Any = None) -> Any:
        # Ansible asks this to expand ~ and to skip a needless `become`. The agent's account has no fixed name.
        if option == "remote_user":
            return "root" if self.get_option("root") else None
        return super().get_option(option, hostvars)

    def _connect(self) -> Connection:
        return self

    def _required(self, option: str) -> str:
        # Ansible's own check would name the option, and not the variable that sets it.
        if not self.get_option(option):
            raise AnsibleError(f"ansible_ssh_keyless_{option} is not set. Set it, or use the plugin {_INVENTORY}.")
        return str(self.get_option(option))

    def _reach_host(self) -> Host:
        if self._host is None:
            variables = {"inventory_hostname": self._required("host"), **self.get_option("host_variables")}
            self._host = Host(variables, self._keywords, self._play_context)
            self._connected = True
        return self._host

    def _run(self, script: str, stdin: bytes | None = None) -> tuple[int, bytes, bytes]:
        name, marker = self._required("sandbox"), secrets.token_hex(16)
        command = commands.on_host(name, script, marker, as_root=self.get_option("root"), has_input=bool(stdin))
        status, stdout, stderr = self._reach_host().run(command, stdin)
        before, found, output = stdout.partition(marker.encode())
        if not found:
            reason = commands.quoted(stderr or before) or f"status {status}"
            raise AnsibleConnectionFailure(f"The sandbox {name} on {self.get_option('host')} was not entered: {reason}")
        return status, output, stderr

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        if self.become and self.become.success and self.become.success in cmd:
            raise AnsibleError(
                "`become` cannot change the user in a sandbox. Turn it off for this host, "
                "or set ansible_ssh_keyless_root to true to run as a jail's root."
            )
        return self._run(cmd, in_data)

    def put_file(self, in_path: str, out_path: str) -> None:
        if not Path(in_path).is_file():
            raise AnsibleFileNotFound(f"There is no file {in_path} to send.")
        status, _output, stderr = self._run(f"exec /bin/cat >{shlex.quote(out_path)}", Path(in_path).read_bytes())
        if status != 0:
            raise AnsibleError(f"{out_path} could not be written in the sandbox: {commands.quoted(stderr)}")

    def fetch_file(self, in_path: str, out_path: str) -> None:
        status, content, stderr = self._run(f"exec /bin/cat <{shlex.quote(in_path)}")
        if status != 0:
            raise AnsibleError(f"{in_path} could not be read in the sandbox: {commands.quoted(stderr)}")
        Path(out_path).write_bytes(content)

    def reset(self) -> None:
        self._reach_host().connection.reset()

    def close(self) -> None:
        if self._host is not None:
            self._host.connection.close()
        self._host, self._connected = None, False
