---
- name: Check the declaration
  ansible.builtin.fail:
    msg: "{{ _host_bootstrap_declared.problems or inventory_hostname ~ ' is not in the group jail_hosts. Add it there.' }}"
  when: host_bootstrap_state == 'present' and (_host_bootstrap_declared.problems | length > 0 or 'jail_hosts' not in group_names)

- name: Prepare the host, or undo that
  keyless.sandbox._jail_host:
    state: "{{ host_bootstrap_state }}"
    settings: "{{ _host_bootstrap_declared.jails.bootstrap }}"
  register: _host_bootstrap_result

- name: Reboot, to turn resource accounting on
  ansible.builtin.reboot:
    reboot_timeout: 1200
    # Ansible can take a host that is still shutting down for one that is back.
    test_command: /sbin/sysctl -n kern.racct.enable | grep -qx 1
  when: _host_bootstrap_result.reboot_due and _host_bootstrap_declared.jails.reboot

- name: Say that a reboot is due
  ansible.builtin.debug:
    msg: A reboot is due, and no sandbox starts before it. Reboot the host, or set host_bootstrap_reboot to true.
  when: _host_bootstrap_result.reboot_due and not _host_bootstrap_declared.jails.reboot
