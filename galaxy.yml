---
namespace: keyless
name: sandbox
version: 0.1.0
readme: README.md
authors:
  - The keyless.sandbox maintainers
description: Sandboxes for coding agents that hold no API key, reach only listed hosts and spend only their budget.
license:
  - GPL-3.0-or-later
tags: [security, infrastructure, linux, tools]
repository: https://example.org/keyless/sandbox
dependencies: {}
build_ignore:
  - .ansible
  - .cache
  - .ci
  - .github
  - .gitignore
  - .config
  - .hypothesis
  - .mypy_cache
  - .pytest_cache
  - .ruff_cache
  - .venv
  - .venv-test
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - collections
  - demo
  - inventory
  - keyless-report.html
  - molecule
  - pyproject.toml
  # ansible-builder would take these for the collection's own Python dependencies.
  - requirements.in
  - requirements.txt
  - site.yml
  - tests
