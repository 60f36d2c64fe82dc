---
# Both releases read this file, so it holds only what the first one knows. Each test limits its runs to its own hosts.
all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: /usr/bin/python3
    sandbox_defaults:
      agent: shell
      workspace: /srv/project
      models: claude-test
      budget: {usd: 10}
      limits: {memory: 1G, processes: 200}
    sandboxes:
      - {name: worker, egress: "@npm", secrets: {GIT_TOKEN: token-for-tests}}
      - {name: braked}
      - {name: edited, state: "{{ state_of_spares | default('present') }}"}
      - {name: untouched, state: "{{ state_of_spares | default('present') }}"}
proxy_hosts:
  hosts:
    mini:
      # Otherwise the first release asks Prisma's own server for an engine.
      keyless_proxy_engine: wasm
      keyless_proxy_models:
        - name: claude-test
          provider: anthropic
          api_base: http://127.0.0.1:9100
          api_key: provider-secret
          price: {input: 10, output: 100}
workstations:
  hosts:
    laptop:
jail_hosts:
  hosts:
    hydra:
      ansible_python_interpreter: /usr/local/bin/freebsd-python
