---
- name: Check the inventory
  ansible.builtin.import_playbook: validate.yml

- name: Make sure that jail hosts have Python
  hosts: jail_hosts
  gather_facts: false
  become: true
  tags: [always]
  tasks:
    - name: Install Python where there is none
      ansible.builtin.import_role:
        name: keyless.sandbox.host_bootstrap
        tasks_from: python

- name: Check each host's system before any is changed
  hosts: proxy_hosts:workstations:jail_hosts
  gather_facts: false
  tags: [always]
  tasks:
    - &skip_without_python
      name: Pass over a host that a dry run found without Python
      ansible.builtin.meta: end_host
      when: ansible_check_mode and _host_bootstrap_python.changed | default(false)
      tags: [always]

    - name: Read the system's name and version
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", platform, distribution]

    - name: Check what each system can enforce  # noqa: run-once[task]
      keyless.sandbox._check_inventory:
        with_facts: true
      run_once: true

- name: Withdraw access first, so that no later failure leaves it open
  hosts: workstations:jail_hosts
  gather_facts: false
  become: true
  tasks:
    - *skip_without_python

    - name: Stop the sandboxes that lose something
      ansible.builtin.import_role:
        name: keyless.sandbox.workstation_sandbox
        tasks_from: close
      when: "'workstations' in group_names"
      tags: [sandboxes]

    - name: Stop the jails that lose something
      ansible.builtin.import_role:
        name: keyless.sandbox.agent_jail
        tasks_from: close
      when: "'jail_hosts' in group_names"
      tags: [sandboxes]

    - name: Update the gate
      ansible.builtin.import_role:
        name: keyless.sandbox.gate
        tasks_from: close
      tags: [gate]

- name: Run the proxy
  hosts: proxy_hosts
  gather_facts: false
  become: true
  roles:
    - role: keyless.sandbox.keyless_proxy
      tags: [proxy]

- name: Run the gates and the sandboxes
  hosts: workstations
  gather_facts: false
  become: true
  vars:
    # Only here is it certain that the gate was updated with the variables that its role now has.
    _gate_complete_with: "{{ _gate_updated.complete_with | default(none) }}"
  roles:
    - role: keyless.sandbox.gate
      tags: [gate]
    - role: keyless.sandbox.workstation_sandbox
      tags: [sandboxes]

- name: Run the gates and the jails
  hosts: jail_hosts
  gather_facts: false
  become: true
  pre_tasks:
    - *skip_without_python
  roles:
    - role: keyless.sandbox.host_bootstrap
      tags: [bootstrap]
    - role: keyless.sandbox.egress_firewall
      tags: [firewall]
    - role: keyless.sandbox.gate
      tags: [gate]
    - role: keyless.sandbox.agent_jail
      tags: [sandboxes]

- name: Probe the sandboxes
  ansible.builtin.import_playbook: verify.yml
  when: not ansible_check_mode
