---
workstations:
  hosts:
    mini:
      ansible_connection: local
      ansible_python_interpreter: /usr/bin/python3
      sandboxes:
        - name: alpha
          agent: shell
          toolchains: [node]
          workspace: {src: /Users/me/site, exclude: [".env*", dist/]}
          mounts: [/Users/Shared/docs, {src: '/Users/me/live "1" (é)', mode: rw}]
          egress: ["@npm", web.test]
          ports: "{{ [] if workstation_sandbox_backend | default('') == 'srt' else [3000] }}"
          limits: {open_files: 256}
          env: {GREETING: "héllo \"you\"\nsecond line"}
          secrets: {GIT_TOKEN: dummy-git-token, GIT_SSH_KEY: dummy-ssh-key}
          git: {name: Test Agent, email: agent@keyless.invalid}
