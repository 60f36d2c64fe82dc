"""The connection options that the LiteLLM modules share, and their care for secrets."""

from __future__ import annotations

import re
from typing import Any, NoReturn

from ansible.module_utils import basic

from .client import Client

CONNECTION_OPTIONS: dict[str, dict[str, Any]] = {
    "url": {"type": "str", "required": True},
    "master_key": {"type": "str", "no_log": True},
    "master_key_file": {"type": "path", "no_log": False},
    "ca_file": {"type": "path"},
    "ca_certificate": {"type": "str"},
    "validate_certs": {"type": "bool", "default": True},
    "timeout": {"type": "float", "default": 30},
}


class LiteLLMModule(basic.AnsibleModule):
    def __init__(self, argument_spec: dict[str, Any]) -> None:
        # Validation fills omitted options with None, and here an explicit null has a meaning of its own.
        self.given: dict[str, Any] = basic._load_params()
        super().__init__(argument_spec={**CONNECTION_OPTIONS, **argument_spec}, supports_check_mode=True)

    def connect(self) -> Client:
        client = Client(self.params)
        self.no_log_values.add(client.master_key)
        return client

    def fail_json(self, msg: str, **kwargs: Any) -> NoReturn:
        """Ansible hides only what sits in a known secret option. A failure may be about one that does not."""
        self.no_log_values.update(re.findall(r"\bsk-[^\s'\",\\]{13,}", str(self.given)))
        super().fail_json(msg=msg, **{**kwargs, "invocation": {"module_args": "left out, as they may hold a secret"}})
        raise AssertionError("fail_json returned")
