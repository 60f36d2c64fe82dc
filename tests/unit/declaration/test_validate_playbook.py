"""The playbooks' check, through the real ansible-playbook. Any attempt to reach a host would fail the run."""

import subprocess

from tests.support.deployment import CHECKOUT, playbook

NO_CONNECTION = {"ansible_connection": "ssh", "ansible_ssh_executable": "/bin/false"}


def test_the_example_for_one_machine_is_valid_without_the_providers_key(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    assert "failed=0" in playbook(
        "-i", CHECKOUT / "docs/examples/one-machine", "playbooks/validate.yml", variables=NO_CONNECTION
    )


def test_site_reports_all_problems_at_once_and_contacts_no_host(tmp_path):
    (tmp_path / "password").write_text("password")
    encrypt = ["ansible-vault", "encrypt_string", "--vault-password-file", tmp_path / "password", "vaulted-secret"]
    vaulted = subprocess.run(encrypt, input="", capture_output=True, text=True, check=True).stdout.replace(
        "\n", "\n    "
    )
    text = f"""
proxy_hosts:
  hosts:
    mini: {{keyless_proxy_listen: 192.0.2.1, keyless_proxy_models: [{{name: claude, provider: antropic}}]}}
workstations:
  vars:
    token: {vaulted}
  hosts:
    one:
      sandboxes:
        - {{name: alpha, egres: [], models: claud, secrets: {{GH_TOKEN: "{{{{ token }}}}"}}}}
        - {{name: beta, egress: "*"}}
    two: {{sandboxs: [alpha]}}
    three: {{sandboxes: [{{name: alpha, secrets: {{GH_TOKEN: "{{{{ vault_tokn }}}}"}}}}]}}
"""
    (tmp_path / "hosts.yml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    options = ["-i", tmp_path / "hosts.yml", "--vault-password-file", tmp_path / "password", "-vvv"]
    output = playbook(*options, "site.yml", variables=NO_CONNECTION, succeeds=False)
    assert "The inventory has 6 problems:" in output
    for line in (
        "mini: keyless_proxy_models, model claude, provider:",
        "one: sandbox 'alpha', egres: there is no such field. Did you mean 'egress'?",
        "one: sandbox 'alpha', models: the proxy on mini does not serve 'claud'",
        "one: sandbox 'beta', egress: '*' would open the whole internet",
        "two: sandboxs: there is no such variable",
        "three: sandboxes: it cannot be read: 'vault_tokn' is undefined",
    ):
        assert line in output
    assert "vaulted-secret" not in output
    assert "UNREACHABLE" not in output
