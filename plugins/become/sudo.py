# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: sudo
author: The keyless.sandbox maintainers (@keyless)
short_description: Become another user with sudo or sudo-rs
description:
  - This is P(ansible.builtin.sudo#become), with the same settings, and it also understands what sudo-rs prints.
  - ansible-core 2.19 and 2.20 do not know that program's password prompt, and wait for it until they time out.
options:
  become_user:
    description: The account that runs the task.
    type: str
    default: root
    keyword: [{name: become_user}]
    vars: [{name: ansible_become_user}, {name: ansible_sudo_user}]
    env: [{name: ANSIBLE_BECOME_USER}, {name: ANSIBLE_SUDO_USER}]
    ini: [{section: privilege_escalation, key: become_user}, {section: sudo_become_plugin, key: user}]
  become_exe:
    description: The program to call.
    type: str
    default: sudo
    keyword: [{name: become_exe}]
    vars: [{name: ansible_become_exe}, {name: ansible_sudo_exe}]
    env: [{name: ANSIBLE_BECOME_EXE}, {name: ANSIBLE_SUDO_EXE}]
    ini: [{section: privilege_escalation, key: become_exe}, {section: sudo_become_plugin, key: executable}]
  become_flags:
    description: That program's options.
    type: str
    default: -H -S -n
    keyword: [{name: become_flags}]
    vars: [{name: ansible_become_flags}, {name: ansible_sudo_flags}]
    env: [{name: ANSIBLE_BECOME_FLAGS}, {name: ANSIBLE_SUDO_FLAGS}]
    ini: [{section: privilege_escalation, key: become_flags}, {section: sudo_become_plugin, key: flags}]
  become_pass:
    description: The password that it asks for.
    type: str
    vars: [{name: ansible_become_password}, {name: ansible_become_pass}, {name: ansible_sudo_pass}]
    env: [{name: ANSIBLE_BECOME_PASS}, {name: ANSIBLE_SUDO_PASS}]
    ini: [{section: sudo_become_plugin, key: password}]
  sudo_chdir:
    description: A directory to enter first.
    type: str
    vars: [{name: ansible_sudo_chdir}]
    env: [{name: ANSIBLE_SUDO_CHDIR}]
    ini: [{section: sudo_become_plugin, key: chdir}]
"""

import re

from ansible.plugins.become import sudo


class BecomeModule(sudo.BecomeModule):
    fail = (*sudo.BecomeModule.fail, "Authentication failed, try again.")
    missing = (*sudo.BecomeModule.missing, "interactive authentication is required")

    def _wrapped_prompt(self) -> bytes:
        """sudo-rs puts the prompt in brackets, and adds PAM's own in the host's language."""
        return re.escape(f"[sudo: {self.prompt}]".encode())

    def check_password_prompt(self, b_output: bytes) -> bool:
        wrapped = self.prompt and re.search(rb"(?m)^\s*" + self._wrapped_prompt(), b_output)
        return bool(wrapped or super().check_password_prompt(b_output))

    def strip_become_prompt(self, data: bytes) -> bytes:
        rest, found = re.subn(rb"(?s)\A.*?" + self._wrapped_prompt() + rb"[^:\n]*:?\s*", b"", data)
        return rest if found else bytes(super().strip_become_prompt(data))
