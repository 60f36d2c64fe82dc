---
- name: Install packages, Node and pinned programs
  keyless.sandbox._software:
    packages: "{{ ['python3', 'python3-venv', 'ca-certificates'] + _common_packages }}"
    formulae: "{{ _common_formulae }}"
    unwanted_units: "{{ _common_unwanted_units | default({}) }}"
    runtimes: "{{ {'node': _common_node_runtime} | combine(_common_runtimes | default({})) }}"
    npm_projects: "{{ _common_npm_projects | default({}) }}"
