---
all:
  vars:
    ansible_connection: local
proxy_hosts:
  hosts:
    mini:
      ansible_python_interpreter: /usr/bin/python3
      keyless_proxy_models:
        - name: claude-test
          model: claude-sonnet-4-6
          provider: anthropic
          api_base: http://127.0.0.1:9100
          api_key: dummy-anthropic-key
          price: {input: 10, output: 100}
jail_hosts:
  hosts:
    hydra:
      ansible_python_interpreter: /usr/local/bin/freebsd-python
      sandboxes:
        - name: alpha
          agent: claude-code
          toolchains: [node, clojure]
          packages: [ripgrep]
          workspace: {src: /srv/site, exclude: [".env*", dist/]}
          mounts:
            - {src: /srv/docs, dest: /mnt/docs}
            - {src: /srv/shared, dest: /mnt/shared, mode: rw}
          egress: ["@npm", web.test, "*.wild.test", "git.test:22", "10.99.0.2:443"]
          models: [claude-test]
          budget: {usd: 10, per: 1w}
          rpm: 60
          provider_features: [web_tools]
          limits: {memory: 2G, processes: 400, open_files: 1024, disk: 5G}
          ports: [{port: 7888, from: 192.0.2.0/24}]
          direct: ["192.0.2.5:5432", "192.0.2.6:123/udp"]
          env: {GREETING: "héllo \"you\"\nsecond line"}
          secrets: {GIT_TOKEN: dummy-git-token, GIT_SSH_KEY: dummy-ssh-key}
          git: {name: Test Agent, email: agent@keyless.invalid}
        - {name: live, agent: gemini-cli, network: loopback, workspace: {src: /srv/live, mode: rw}}
        - {name: lan, agent: shell, network: {mode: bridged, address: 198.18.0.201/24, bridge: bridge0}}
        - {name: parked, agent: shell, state: stopped}
