---
- name: Install Python, Node and PostgreSQL
  ansible.builtin.import_role:
    name: keyless.sandbox._common
    tasks_from: software
  vars:
    _common_packages: "{{ _keyless_proxy_packages + ([] if _keyless_proxy_settings.database_url else _keyless_proxy_postgres_packages) }}"
    _common_formulae: >-
      {{ ([] if _keyless_proxy_settings.database_url else _keyless_proxy_postgres_formulae)
         + (['ollama'] if _keyless_proxy_settings.ollama else []) }}
    _common_unwanted_units: {postgresql: postgresql.service}
    _common_runtimes: {proxy-python: "{{ _keyless_proxy_runtime }}"}

- name: Install LiteLLM
  keyless.sandbox._proxy_install:
    requirements: "{{ lookup('ansible.builtin.file', 'litellm/requirements.txt', rstrip=false) }}"
    scripts:
      serve.py: "{{ lookup('ansible.builtin.file', 'litellm/serve.py', rstrip=false) }}"
      migrate.py: "{{ lookup('ansible.builtin.file', 'litellm/migrate.py', rstrip=false) }}"
    engine_files:
      package.json: "{{ lookup('ansible.builtin.file', 'engine/package.json', rstrip=false) }}"
      package-lock.json: "{{ lookup('ansible.builtin.file', 'engine/package-lock.json', rstrip=false) }}"
      engine.cjs: "{{ lookup('ansible.builtin.file', 'engine/engine.cjs', rstrip=false) }}"
      translate.cjs: "{{ lookup('ansible.builtin.file', 'engine/translate.cjs', rstrip=false) }}"
    cluster: "{{ not _keyless_proxy_settings.database_url }}"
  register: _keyless_proxy_installed

- name: Run PostgreSQL
  keyless.sandbox._service:
    name: keyless-postgres
    description: The database of the keyless proxy
    user: keyless-postgres
    command: "{{ _keyless_proxy_installed.postgres_command }}"
    watch: ["{{ _keyless_proxy_config }}/pg_hba.conf"]
    stop_signal: INT
  when: not _keyless_proxy_settings.database_url

- name: Bring the database up to date
  keyless.sandbox._proxy_database:
    release: "{{ _keyless_proxy_installed.release }}"
    database_url: "{{ _keyless_proxy_settings.database_url }}"

- name: Run Ollama with its models, or stop it
  keyless.sandbox._proxy_ollama:
    enabled: "{{ _keyless_proxy_settings.ollama }}"
    models: "{{ _keyless_proxy_settings.models | selectattr('provider', '==', 'ollama') | rejectattr('api_base') | map(attribute='model') }}"
  # Only a Mac can have one to stop.
  when: _keyless_proxy_settings.ollama or ansible_facts.system | default('') != 'Linux'

- name: Configure LiteLLM
  keyless.sandbox._proxy_config:
    release: "{{ _keyless_proxy_installed.release }}"
    listen: "{{ _keyless_proxy_settings.listen }}"
    port: "{{ _keyless_proxy_settings.port }}"
    tls: "{{ _keyless_proxy_settings.tls }}"
    address: "{{ _keyless_proxy_settings.address }}"
    database_url: "{{ _keyless_proxy_settings.database_url }}"
    redis_url: "{{ _keyless_proxy_settings.redis_url }}"
    models: "{{ _keyless_proxy_settings.models }}"
    plugins:
      keyless_guard.py: "{{ lookup('ansible.builtin.file', 'litellm/keyless_guard.py', rstrip=false) }}"
      keyless_echo.py: "{{ lookup('ansible.builtin.file', 'litellm/keyless_echo.py', rstrip=false) }}"

- name: Run LiteLLM
  keyless.sandbox._service:
    name: keyless-proxy
    description: The keyless proxy (LiteLLM)
    user: keyless-proxy
    # So that it can write its last spend at shutdown.
    after: [keyless-postgres]
    command: "{{ _keyless_proxy_command + (_keyless_proxy_tls_options if _keyless_proxy_settings.tls else []) }}"
    environment:
      HOME: /var/lib/keyless/proxy
      PYTHONPYCACHEPREFIX: /var/lib/keyless/proxy/bytecode
      PYTHONUNBUFFERED: "1"
    watch:
      - "{{ _keyless_proxy_installed.release }}/serve.py"
      - "{{ _keyless_proxy_config }}/config.yaml"
      - "{{ _keyless_proxy_config }}/environment.json"
      - "{{ _keyless_proxy_config }}/keyless_guard.py"
      - "{{ _keyless_proxy_config }}/keyless_echo.py"
      - "{{ _keyless_proxy_config }}/tls.crt"

- name: Wait until the proxy is ready
  keyless.sandbox._proxy_ready:
    release: "{{ _keyless_proxy_installed.release }}"
    listen: "{{ _keyless_proxy_settings.listen }}"
    port: "{{ _keyless_proxy_settings.port }}"
    tls: "{{ _keyless_proxy_settings.tls }}"

- name: Stop the role's PostgreSQL, and keep its data, since another database is given
  keyless.sandbox._service:
    name: keyless-postgres
    state: absent
  when: _keyless_proxy_settings.database_url | length > 0
