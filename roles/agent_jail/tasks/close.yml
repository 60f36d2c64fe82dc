---
- name: Take away what the jails are no longer given
  keyless.sandbox._jail_host:
    part: jails
    state: closed
  # A dry run predicts these changes in the role's main tasks.
  when: agent_jail_state == 'present' and not ansible_check_mode
