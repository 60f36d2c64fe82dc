---
keyless_proxy_ollama: true
keyless_proxy_models:
  - {name: claude-test, provider: anthropic, api_base: "http://127.0.0.1:9100", api_key: provider-secret}
  - {name: local, provider: ollama, model: mistral}
  - {name: elsewhere, provider: ollama, api_base: "http://127.0.0.1:9101"}

workstation_sandbox_claude_code:
  - {sandbox: live, user: me}

sandboxes:
  - name: site
    toolchains: [deno]
    workspace: /Users/me/site
    mounts: /Users/Shared/docs
    models: [claude-test]
    ports: "{{ [] if workstation_sandbox_backend | default('') == 'srt' else [3000] }}"
    egress: ["127.0.0.1:9022"]
    limits: {open_files: 256}
    secrets: {GIT_TOKEN: forge-token, GIT_SSH_KEY: forge-key}
  - name: live
    agent: shell
    workspace: {src: '/Users/me/live "1" (é)', mode: rw}
    egress: ["docs.example.org:443"]
  - {name: idle, agent: shell, state: stopped}
