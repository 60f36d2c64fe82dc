---
keyless_proxy_models:
  - name: claude-test
    provider: anthropic
    api_base: http://127.0.0.1:9100
    api_key: provider-secret-anthropic
    price: {input: 10, output: 100}
  - name: gpt-test
    provider: openai
    api_base: http://127.0.0.1:9100/v1
    api_key: provider-secret-openai
    price: {input: 10, output: 100}
  - name: gemini-test
    provider: gemini
    api_base: http://127.0.0.1:9100/v1beta
    api_key: provider-secret-gemini
    price: {input: 10, output: 100}
  - name: ollama-test
    provider: ollama
    api_base: http://127.0.0.1:9100
  - name: compatible-test
    provider: openai_compatible
    api_base: http://127.0.0.1:9100/v1
    api_key: provider-secret-compatible
    price: {input: 10, output: 100}
  - name: unpriced-test
    provider: openai_compatible
    api_base: http://127.0.0.1:9100/v1
  - name: echo
    provider: echo
