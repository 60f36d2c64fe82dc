---
# `sandbox_agents` in the inventory adds more, or replaces one. docs/reference/agents.md describes the format.
# Each agent's own sandbox and permission prompts are off: the boundary is outside, and sandboxes do not nest.
claude-code:
  vendor: anthropic
  min_context: 32000
  checks: {claude: [--version]}
  env:
    ANTHROPIC_BASE_URL: $model_url
    ANTHROPIC_AUTH_TOKEN: $placeholder
    ANTHROPIC_MODEL: $model
    ANTHROPIC_DEFAULT_OPUS_MODEL: $opus
    ANTHROPIC_DEFAULT_SONNET_MODEL: $sonnet
    ANTHROPIC_DEFAULT_HAIKU_MODEL: $haiku
    # It takes a model that it does not know to have a million tokens.
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: $model_context
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: $model_output
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    DISABLE_AUTOUPDATER: "1"
  files:
    claude-settings.json:
      permissions: {defaultMode: bypassPermissions}
      skipDangerousModePermissionPrompt: true
      skipWebFetchPreflight: true
      sandbox: {enabled: false}
  home_files:
    .claude.json:
      hasCompletedOnboarding: true
      projects:
        $workspace: {hasTrustDialogAccepted: true}
  linux:
    npm: claude-code
    commands:
      claude: [$npm/@anthropic-ai/claude-code-linux-$arch/claude, --settings, $config/claude-settings.json]
  freebsd:
    # Where it is missing or does not start, the image takes npm's last release in plain JavaScript.
    packages: [claude-code]
    env: {USE_BUILTIN_RIPGREP: "0"}
    commands:
      claude: [/usr/local/bin/claude, --settings, $config/claude-settings.json]
  macos:
    npm: claude-code
    commands:
      claude: [$npm/@anthropic-ai/claude-code-darwin-$arch/claude, --settings, $config/claude-settings.json]

gemini-cli:
  vendor: gemini
  min_context: 32000
  # It calls these to compact, to mend an edit or to run a subagent, and puts them in the place of older names.
  # No setting stops all of that. The last four are for the older releases that FreeBSD may package.
  fixed_models:
    gemini-3.8-flash: [gemini-3.5-flash, gemini-3-flash, flash]
    gemini-3-flash-preview: [flash]
    gemini-3.5-flash-lite: [gemini-3.1-flash-lite, flash-lite, flash]
    gemini-3.1-pro-preview: [gemini-3-pro-preview, pro]
    gemini-3.1-pro-preview-customtools: [gemini-3.1-pro-preview, gemini-3-pro-preview, pro]
    gemini-3-pro-preview: [pro]
    gemini-3.1-flash-lite: [flash-lite, flash]
    gemini-2.5-flash: [flash]
    gemini-2.5-flash-lite: [flash-lite, flash]
  checks: {gemini: [--version]}
  env:
    GOOGLE_GEMINI_BASE_URL: $model_url
    GEMINI_API_KEY: $placeholder
    GEMINI_MODEL: $model
    GEMINI_CLI_TRUST_WORKSPACE: "true"
    GEMINI_SANDBOX: "false"
  home_files:
    .gemini/settings.json:
      security:
        auth: {selectedType: gemini-api-key}
        folderTrust: {enabled: false}
      general: {enableAutoUpdate: false, enableAutoUpdateNotification: false}
      privacy: {usageStatisticsEnabled: false}
      model: {compressionThreshold: $model_context_share}
  linux: &gemini
    npm: gemini-cli
    commands:
      gemini: [$node/node, $npm/.bin/gemini, --approval-mode=yolo]
  freebsd:
    packages: [gemini-cli]
    commands:
      gemini: [/usr/local/bin/gemini, --approval-mode=yolo]
  macos: *gemini

codex:
  vendor: openai
  min_context: 16000
  checks: {codex: [--version]}
  env:
    KEYLESS_PLACEHOLDER: $placeholder
  home_files:
    .codex/config.toml: |
      check_for_update_on_startup = false

      [projects."$workspace"]
      trust_level = "trusted"

      [notice]
      hide_full_access_warning = true
  linux: &codex
    npm: codex
    commands:
      codex:
        - $node/node
        - $npm/.bin/codex
        - --config=model="$model"
        - --config=model_context_window=$model_context
        - --config=model_provider="gate"
        - --config=model_providers.gate={name="gate",base_url="$model_url/v1",wire_api="responses",env_key="KEYLESS_PLACEHOLDER"}
        - --config=approval_policy="never"
        - --config=sandbox_mode="danger-full-access"
        - --config=web_search="$web_search"
  freebsd:
    packages: [codex]
    commands:
      codex:
        - /usr/local/bin/codex
        - --config=model="$model"
        - --config=model_context_window=$model_context
        - --config=model_provider="gate"
        - --config=model_providers.gate={name="gate",base_url="$model_url/v1",wire_api="responses",env_key="KEYLESS_PLACEHOLDER"}
        - --config=approval_policy="never"
        - --config=sandbox_mode="danger-full-access"
        - --config=web_search="$web_search"
  macos: *codex

deno:
  toolchains: [deno]
  files:
    deno-agent.js: {from_catalog: deno-agent.js}
  commands:
    deno-agent:
      - $config/bin/deno
      - run
      - --no-prompt
      - --no-config
      - --no-remote
      - --no-npm
      - --cached-only
      - --deny-import
      - --allow-net=$model_address
      - $config/deno-agent.js
      - $model_url
      - $model

shell: {}
