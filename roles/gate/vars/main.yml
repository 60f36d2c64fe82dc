---
_gate: "{{ lookup('keyless.sandbox._declaration') }}"  # noqa: var-naming[no-role-prefix]
_gate_proxy_directory: /etc/keyless/proxy
_gate_certificate: >-
  {{ _gate_own_certificate.content | b64decode if 'content' in _gate_own_certificate
     else gate_proxy_certificate or '' }}
