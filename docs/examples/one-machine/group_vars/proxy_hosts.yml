---
keyless_proxy_models:
  - name: claude-sonnet
    provider: anthropic
    model: claude-sonnet-4-6
    # Or from a vault: "{{ vault_anthropic_key }}"
    api_key: "{{ lookup('ansible.builtin.env', 'ANTHROPIC_API_KEY') }}"
    # Only the first run needs the variable. Later ones keep the key that it stored.
    keep_key: true
  - name: ollama-mistral
    provider: ollama
    model: mistral
