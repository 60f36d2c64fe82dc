---
- name: Load the anchors, or remove them
  keyless.sandbox._jail_host:
    part: firewall
    state: "{{ egress_firewall_state }}"
  register: _egress_firewall_result

- name: Show that the default-deny rules let the operator in
  ansible.builtin.include_tasks: confirm.yml
  when: _egress_firewall_result.trial_seconds > 0
