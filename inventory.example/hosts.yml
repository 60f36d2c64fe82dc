---
# hydra runs FreeBSD, and mini is a Mac. docs/guides/hydra-and-mini.md goes through the steps.
all:
  hosts:
    hydra:
      ansible_host: 192.0.2.10
      ansible_user: root
    mini:
      ansible_host: 192.0.2.22
      ansible_user: me
jail_hosts:
  hosts:
    hydra:
proxy_hosts:
  hosts:
    mini:
workstations:
  hosts:
    mini:
