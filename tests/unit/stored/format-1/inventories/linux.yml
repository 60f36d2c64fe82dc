---
all:
  hosts:
    laptop:
      ansible_connection: local
      ansible_python_interpreter: /usr/bin/python3
      keyless_proxy_tls: true
      keyless_proxy_models:
        - name: claude-test
          model: claude-sonnet-4-6
          provider: anthropic
          api_base: http://127.0.0.1:9100
          api_key: dummy-anthropic-key
          price: {input: 10, output: 100}
        - {name: echo, provider: echo}
        - name: compatible-test
          provider: openai_compatible
          api_base: http://127.0.0.1:9100/v1
          api_key: dummy-compatible-key
          price: {input: 10, output: 100}
      gate_dns_servers: 198.18.0.10
      workstation_sandbox_claude_code:
        - {sandbox: alpha, user: keyless-operator}
      sandboxes:
        - name: alpha
          agent: claude-code
          toolchains: [node, clojure]
          workspace: {src: /home/operator/site, exclude: [".env*", .npmrc, dist/]}
          mounts:
            - {src: /tmp/internet/ca.crt, dest: /mnt/ca.crt}
            - {src: /srv/shared, dest: /mnt/shared, mode: rw}
          egress: ["@npm", web.test, "*.wild.test", "git.test:22", "10.99.0.2:443", "[fd00::5]:8080"]
          models: [claude-test, echo]
          budget: {usd: 10, per: 1w}
          rpm: 60
          provider_features: [web_tools]
          limits: {memory: 2G, processes: 400, open_files: 1024}
          env: {GREETING: "héllo \"you\"\nsecond line"}
          secrets: {GIT_TOKEN: dummy-git-token, GIT_SSH_KEY: dummy-ssh-key}
          git: {name: Test Agent, email: agent@keyless.invalid}
        - {name: bare, agent: shell}
        - {name: live, agent: shell, workspace: {src: "/home/operator/live [1] *", mode: rw}, models: echo, budget: unlimited}
        - {name: parked, agent: shell, state: stopped, workspace: {src: /home/operator/site, mode: ro}, models: echo, budget: {usd: 1}}
proxy_hosts:
  hosts:
    laptop:
workstations:
  hosts:
    laptop:
