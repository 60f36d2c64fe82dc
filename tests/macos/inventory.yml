---
# run.py says where the Mac is.
proxy_hosts:
  hosts:
    mac:
workstations:
  hosts:
    mac:
      ansible_python_interpreter: /usr/bin/python3
      keyless_proxy_models:
        - {name: echo, provider: echo}
      sandbox_eval_engines: [deno, pyodide]
      sandbox_defaults:
        models: echo
      sandboxes:
        - name: claude
          toolchains: [node]
          workspace: /Users/Shared/keyless-test/project
          tls_trust: true
          egress: ["127.0.0.1:18080"]
          ports: "{{ [] if workstation_sandbox_backend | default('') == 'srt' else [18000] }}"
        - name: live
          agent: deno
          workspace: {src: /Users/Shared/keyless-test/project, mode: rw}
