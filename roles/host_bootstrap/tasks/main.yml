---
- name: Prepare the host, or undo that
  keyless.sandbox._jail_host:
    part: system
    state: "{{ host_bootstrap_state }}"
  register: _host_bootstrap_result

- name: Reboot, to turn resource accounting on
  ansible.builtin.reboot:
    reboot_timeout: 1200
    # Ansible can take a host that is still shutting down for one that is back.
    test_command: /sbin/sysctl -n kern.racct.enable | grep -qx 1
  when: _host_bootstrap_result.reboots
