---
# An option is raw where Ansible's own type would refuse a value that the role accepts, such as an empty one.
argument_specs:
  main:
    short_description: A pf anchor for each sandbox
    description:
      - Gives each of C(sandboxes) an address, and an anchor that lets it reach its gate and nothing else.
      - Adds marked blocks to pf.conf and keeps the rest. It refuses a file or a sysctl that would bypass the anchors.
    options:
      egress_firewall_state:
        description: With V(absent), the jails are stopped, and the anchors and the marked blocks are removed.
        type: str
        choices: [present, absent]
        default: present
      egress_firewall_network:
        description: The private network for the gate and the jails, V(10.213.0.0/22) if unset.
        type: str
      egress_firewall_default_deny:
        description: Also block all connections to the host itself, apart from the admin ports. It is V(false) if unset.
        type: raw
      egress_firewall_admin_ports:
        description: The TCP ports that stay open under O(egress_firewall_default_deny), V(22) if unset.
        type: list
        elements: raw
      egress_firewall_admin_sources:
        description: The addresses and networks that may use the admin ports, all if unset.
        type: list
        elements: raw
      egress_firewall_revert_seconds:
        description: How long new default-deny rules wait for a new connection, V(120) if unset.
        type: raw
