---
- name: Install and start the proxy, or remove it
  keyless.sandbox._proxy:
