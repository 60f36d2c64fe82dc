---
- name: Drop the open connection
  ansible.builtin.meta: reset_connection

- name: Connect anew, or wait until the rules have reverted
  ansible.builtin.wait_for_connection:
    timeout: "{{ _egress_firewall_result.trial_seconds + 180 }}"
    connect_timeout: 30

- name: Keep the default-deny rules
  keyless.sandbox._jail_host:
    part: firewall
    state: confirmed
