---
# `sandbox_agents` in the inventory adds more, or replaces one. docs/reference/agents.md describes the format.
# Each agent's own sandbox and permission prompts are off: the boundary is outside, and sandboxes do not nest.
claude-code:
  checks: {claude: [--version]}
  env:
    ANTHROPIC_BASE_URL: $model_url
    ANTHROPIC_AUTH_TOKEN: $placeholder
    ANTHROPIC_MODEL: $model
    ANTHROPIC_DEFAULT_OPUS_MODEL: $opus
    ANTHROPIC_DEFAULT_SONNET_MODEL: $sonnet
    ANTHROPIC_DEFAULT_HAIKU_MODEL: $haiku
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
