---
# It writes keyless-report.html in the current directory, unless you pass -e report_path=FILE
- name: Report on the fleet
  hosts: workstations:jail_hosts
  gather_facts: false
  tasks:
    # The page says what became of a host that gives none.
    - name: Gather the figures
      keyless.sandbox._figures:
      become: true
      timeout: 300
      ignore_errors: true
      ignore_unreachable: true
      register: _figures

    - name: Write the page  # noqa: run-once[task]
      keyless.sandbox._report:
        path: "{{ report_path | default('keyless-report.html') }}"
        registered: _figures
      delegate_to: localhost
      run_once: true
      register: _report

    - name: Say where it is  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ 'A real run would write' if ansible_check_mode else 'Wrote' }} {{ _report.path }}"
      delegate_to: localhost
      run_once: true
