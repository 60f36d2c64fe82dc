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
  # Models that the agents know, each under an alias, and under its own name on another account.
  - {name: claude-sonnet, model: claude-sonnet-4-6, provider: anthropic, api_base: "http://127.0.0.1:9100", api_key: provider-secret-alias}
  - {name: gpt, model: gpt-5.5, provider: openai, api_base: "http://127.0.0.1:9100/v1", api_key: provider-secret-alias}
  - {name: gemini-flash, model: gemini-3.8-flash, provider: gemini, api_base: "http://127.0.0.1:9100/v1beta", api_key: provider-secret-alias}
  - {name: claude-sonnet-4-6, provider: anthropic, api_base: "http://127.0.0.1:9100", api_key: provider-secret-own}
  - {name: gpt-5.5, provider: openai, api_base: "http://127.0.0.1:9100/v1", api_key: provider-secret-own}
  - {name: gemini-3.8-flash, provider: gemini, api_base: "http://127.0.0.1:9100/v1beta", api_key: provider-secret-own}
  - {name: retired-test, model: gpt-4-turbo, provider: openai, api_base: "http://127.0.0.1:9100/v1", api_key: provider-secret-alias}
  - {name: tagged-test, model: "library/tiny:1b", provider: ollama, api_base: "http://127.0.0.1:9100"}
  # tests/support/billing_provider.py, which a test starts when it needs it.
  - {name: billed-anthropic, provider: anthropic, api_base: "http://127.0.0.1:9101", api_key: provider-secret-billed, price: {input: 10, output: 100}}
  - {name: billed-openai, provider: openai, api_base: "http://127.0.0.1:9101/v1", api_key: provider-secret-billed, price: {input: 10, output: 100}}
  - {name: billed-gemini, provider: gemini, api_base: "http://127.0.0.1:9101/v1beta", api_key: provider-secret-billed, price: {input: 10, output: 100}}
  - name: billed-compatible
    provider: openai_compatible
    api_base: http://127.0.0.1:9101/v1
    api_key: provider-secret-billed
    price: {input: 10, output: 100}
