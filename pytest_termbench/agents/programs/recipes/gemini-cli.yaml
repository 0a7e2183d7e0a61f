# Google's Gemini CLI.
version: 0.72.0
npm: "@google/gemini-cli@{version}"
runtime: node
api: gemini
command: exec gemini --model "$TERMBENCH_MODEL" --yolo
resume: exec gemini --model "$TERMBENCH_MODEL" --yolo --resume latest
env:
  GEMINI_CLI_HOME: ${TERMBENCH_HOME}
  GEMINI_CLI_TRUST_WORKSPACE: "true"
  GEMINI_CLI_NO_RELAUNCH: "true"
skills: ~/.gemini/skills
mcp:
  stdio: '{"command": "${COMMAND}"}'
  sse: '{"type": "sse", "url": "${URL}", "headers": "${HEADERS}"}'
  streamable-http: '{"type": "http", "url": "${URL}", "headers": "${HEADERS}"}'
settings:
  # The provider runs both of the excluded tools.
  ~/.gemini/settings.json: |
    {
      "security": {"auth": {"selectedType": "gemini-api-key"}},
      "privacy": {"usageStatisticsEnabled": false},
      "telemetry": {"enabled": false},
      "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
      "advanced": {"ignoreLocalEnv": true},
      "tools": {"exclude": ["google_web_search", "web_fetch"], "shell": {"enableInteractiveShell": false}},
      "mcpServers": ${TERMBENCH_MCP_SERVERS},
      "model": {"requestTimeoutMs": 3600000}
    }
