---
- name: Stop the sandboxes that lose something
  keyless.sandbox._host:
    part: sandboxes
    state: closed
  # A dry run predicts these changes in the role's main tasks.
  when: workstation_sandbox_state == 'present' and not ansible_check_mode
