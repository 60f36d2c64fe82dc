---
- name: Check that there is an inventory
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Check that some host has a job
      ansible.builtin.fail:
        msg: >-
          No host is in proxy_hosts, workstations or jail_hosts. Name your inventory with -i,
          or begin with: cp -r docs/examples/one-machine inventory
      when: groups.proxy_hosts | default([]) + groups.workstations | default([]) + groups.jail_hosts | default([]) == []

- name: Check the inventory, without contacting a host
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tags: [always]
  tasks:
    - name: Check the declarations  # noqa: run-once[task]
      keyless.sandbox._check_inventory:
      run_once: true
