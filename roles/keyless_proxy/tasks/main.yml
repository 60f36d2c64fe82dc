---
- name: Install and start the proxy, or remove it
  keyless.sandbox._host:
    part: proxy
