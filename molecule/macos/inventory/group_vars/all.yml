---
keyless_proxy_ollama: true
keyless_proxy_models:
  - name: claude-test
    provider: anthropic
    api_base: http://127.0.0.1:9100
    api_key: provider-secret-anthropic
    price: {input: 10, output: 100}
  - {name: local, provider: ollama, model: mistral}
  - {name: elsewhere, provider: ollama, api_base: "http://127.0.0.1:9101"}

sandbox_eval_engines: [deno, pyodide]

workstation_sandbox_claude_code:
  - {sandbox: live, user: me}

# A test turns this off, to withdraw what depends on it.
granted: true

sandboxes:
  - name: site
    toolchains: [deno, node]
    workspace: /Users/me/site
    mounts: /Users/Shared/docs
    models: [claude-test]
    ports: "{{ [] if workstation_sandbox_backend | default('') == 'srt' else [3000] }}"
    # The second is the test host's own address.
    egress: "{{ ['127.0.0.1:9022'] + (['10.0.2.100:9022'] if granted else []) }}"
    tls_trust: true
    limits: {open_files: 256}
    secrets: {GIT_TOKEN: forge-token, GIT_SSH_KEY: forge-key}
  - name: live
    agent: shell
    workspace: {src: '/Users/me/live "1" (é)', mode: rw}
    egress: ["docs.example.org:443"]
    tls_trust: "{{ granted }}"
  - {name: idle, agent: shell, state: stopped}
  - name: day
    state: "{{ 'present' if granted else 'absent' }}"
    discard: true
    agent: gemini-cli
    workspace: /Users/me/day
    models: [claude-test]
    egress: ["127.0.0.1:9022"]
  - name: served
    state: "{{ 'present' if serving | default(false) else 'absent' }}"
    agent: shell
    discard: true
    setup: echo made > index.html
    services: {web: python3 -u -m http.server --bind 127.0.0.1 3001}
    ports: "{{ [3001] if serving | default(false) else [] }}"
  - name: mould
    state: "{{ 'present' if copying | default(false) else 'absent' }}"
    agent: shell
    discard: true
    workspace: /Users/me/site
    setup: pwd -P > where
    copies: 2
