# opencode. Its program holds its own runtime, and needs an image with glibc.
version: 1.19.5
npm: opencode-linux-{arch}@{version}
install: ln -sr lib/node_modules/opencode-linux-*/bin/opencode bin/
apt: ripgrep  # Its tools for searching would otherwise download it.
api: chat
# With a title, it does not ask the model for one.
command: exec opencode run --title termbench
resume: exec opencode run --continue
env:
  OPENCODE_CONFIG: ${TERMBENCH_STATE}/opencode.json
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1"
  XDG_CACHE_HOME: ${TERMBENCH_HOME}/.cache
  XDG_CONFIG_HOME: ${TERMBENCH_HOME}/.config
  XDG_DATA_HOME: ${TERMBENCH_HOME}/.local/share
  XDG_STATE_HOME: ${TERMBENCH_HOME}/.local/state
by_products: .git/opencode
skills: ~/.config/opencode/skills
mcp:
  stdio: '{"type": "local", "command": ["${COMMAND}"]}'
  sse: &remote '{"type": "remote", "url": "${URL}", "headers": "${HEADERS}", "oauth": false}'
  streamable-http: *remote
settings:
  # With these two, it does not ask npm for the library that plugins use.
  ~/.config/opencode/node_modules/.keep: ""
  ~/.config/opencode/package-lock.json: '{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}'
  opencode.json: |
    {
      "model": "termbench/${TERMBENCH_MODEL}",
      "small_model": "termbench/${TERMBENCH_MODEL}",
      "enabled_providers": ["termbench"],
      "provider": {
        "termbench": {
          "npm": "@ai-sdk/openai-compatible",
          "options": {"baseURL": "${OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}", "timeout": false},
          "models": {"${TERMBENCH_MODEL}": {}}
        }
      },
      "mcp": ${TERMBENCH_MCP_SERVERS},
      "permission": {"*": "allow", "websearch": "deny"},
      "share": "disabled",
      "snapshot": false
    }
