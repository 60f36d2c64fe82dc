---
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: /usr/bin/python3
      gate_deployment: demo
      keyless_proxy_models:
        # demo/run.py sets these variables.
        - name: "{{ lookup('ansible.builtin.env', 'KEYLESS_DEMO_MODEL', default='echo') }}"
          provider: "{{ lookup('ansible.builtin.env', 'KEYLESS_DEMO_PROVIDER', default='echo') }}"
          api_key: "{{ lookup('ansible.builtin.env', 'KEYLESS_DEMO_API_KEY') }}"
          api_base: "{{ lookup('ansible.builtin.env', 'KEYLESS_DEMO_API_BASE') }}"
      sandboxes:
        - name: demo
          agent: "{{ 'claude-code' if keyless_proxy_models[0].provider == 'anthropic' else 'deno' }}"
          # For `keyless here` and `keyless task`. They share the budget.
          copies: 8
          egress: ["@github", "@npm", "@pypi"]
          models: "{{ keyless_proxy_models[0].name }}"
          budget: {usd: 1, per: 1d}
proxy_hosts:
  hosts:
    localhost:
workstations:
  hosts:
    localhost:
