---
keyless_proxy_listen: "{{ ansible_host }}"
# Leave this out if you run Ollama yourself.
keyless_proxy_ollama: true

keyless_proxy_models:
  - name: claude-sonnet
    provider: anthropic
    model: claude-sonnet-4-6
    api_key: "{{ vault_anthropic_key }}"
  - name: gemini-flash
    provider: gemini
    model: gemini-3.8-flash
    api_key: "{{ vault_gemini_key }}"
  - name: ollama-mistral
    provider: ollama
    model: mistral
