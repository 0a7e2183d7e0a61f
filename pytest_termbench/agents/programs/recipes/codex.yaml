# OpenAI's Codex CLI. This build is a static program, so it needs no runtime.
version: 0.177.3
npm: "@openai/codex@{version}-linux-{arch}"
install: |
  ln -sr lib/node_modules/@openai/codex/vendor/*/bin/codex bin/
  rm -r lib/node_modules/@openai/codex/vendor/*/codex-resources/voice
api: responses
command: exec codex exec --skip-git-repo-check --profile termbench -
resume: exec codex exec --skip-git-repo-check --profile termbench resume --last -
env:
  CODEX_HOME: ${TERMBENCH_HOME}/.codex
skills: ~/.codex/skills
# It has no SSE. With `required`, it waits for a server, and does not start without it.
mcp:
  stdio: '{"command": "${COMMAND}", "required": true, "startup_timeout_sec": 60}'
  streamable-http: '{"url": "${URL}", "http_headers": "${HEADERS}", "required": true, "startup_timeout_sec": 60}'
settings:
  ~/.codex/termbench.config.toml: |
    model = "${TERMBENCH_MODEL}"
    model_provider = "termbench"
    approval_policy = "never"
    sandbox_mode = "danger-full-access"
    allow_login_shell = false  # It would replace the image's PATH.
    web_search = "disabled"
    check_for_update_on_startup = false
    analytics.enabled = false
    feedback.enabled = false
    features = {apps = false, plugins = false, image_generation = false}
    mcp_servers = ${TERMBENCH_MCP_SERVERS}

    [model_providers.termbench]
    name = "termbench"
    base_url = "${OPENAI_BASE_URL}"
    env_key = "OPENAI_API_KEY"
    stream_idle_timeout_ms = 3600000  # A request may queue at the relay, which has a limit of its own.
