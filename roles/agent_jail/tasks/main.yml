---
- name: Build the images and set up the jails, or remove their programs
  keyless.sandbox._jail_host:
    part: jails
    state: "{{ agent_jail_state }}"
    discard: "{{ agent_jail_discard_work }}"
