---
- name: Apply the declaration to a gate that runs already
  keyless.sandbox._host:
    part: gate
    state: updated
  register: _gate_updated
  # A dry run predicts these changes in the role's main tasks.
  when: gate_state == 'present' and not ansible_check_mode
