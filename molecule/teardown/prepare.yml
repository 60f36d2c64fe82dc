---
- name: Leave work and spend for the scenario `tls` to find
  hosts: workstations
  gather_facts: false
  tasks:
    - name: Commit, and call a model
      ansible.builtin.command:
        argv: [keyless, run, claude, --, sh, -ec, "{{ _script }}"]
      vars:
        _script: |
          git commit --allow-empty -qm 'Before the teardown'
          curl -fsS --json '{"model": "claude-test", "messages": [{"role": "user", "content": "hello"}]}' \
            "$KEYLESS_MODEL_URL/v1/chat/completions"
      changed_when: true

    - name: Wait until the proxy has recorded the cost
      ansible.builtin.command:
        argv: [keyless, status, claude, --json]
      register: _status
      until: (_status.stdout | from_json).claude.spend.used > 0
      retries: 30
      delay: 2
      changed_when: false
