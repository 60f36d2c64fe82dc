---
- name: Build the images and set up the jails, or remove their programs
  keyless.sandbox._sandboxes:
    state: "{{ agent_jail_state }}"
    jails: true
    discard: "{{ agent_jail_discard_work }}"
