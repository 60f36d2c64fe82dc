---
- name: Probe the sandboxes from inside
  hosts: workstations:jail_hosts
  gather_facts: false
  become: true
  tags: [verify]
  tasks:
    - name: Run keyless verify
      ansible.builtin.command:
        argv: [/usr/local/bin/keyless, verify]
      changed_when: false
      check_mode: false
      register: keyless_verified

    - name: Name what did not pass in full
      ansible.builtin.debug:
        var: keyless_verified.stderr_lines
      when: keyless_verified.stderr | length > 0
