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
  gather_facts: true
  gather_subset: ["!all", "!min", platform, distribution]
  tags: [always]
  tasks:
    - name: Check what each system can enforce  # noqa: run-once[task]
      keyless.sandbox._check_inventory:
        with_facts: true
      run_once: true

- name: Withdraw access first, so that no later failure leaves it open
  hosts: workstations:jail_hosts
  gather_facts: false
  become: true
  tasks:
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
  roles:
    - role: keyless.sandbox.gate
      tags: [gate]
    - role: keyless.sandbox.workstation_sandbox
      tags: [sandboxes]

- name: Run the gates and the jails
  hosts: jail_hosts
  gather_facts: false
  become: true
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
