---
# An option is raw where Ansible's own type would refuse a value that the role accepts, such as an empty one.
argument_specs:
  main:
    short_description: A FreeBSD host made ready for jails
    description:
      - Installs Bastille, Squid and git where they are missing, puts Bastille on ZFS and fetches the release.
      - Sets up kernel modules, the interface C(keyless0), devfs rules and resource accounting.
    options:
      host_bootstrap_state:
        description: With V(absent), the interface and the devfs rules are removed. Packages and the release stay.
        type: str
        choices: [present, absent]
        default: present
      host_bootstrap_pool:
        description: The ZFS pool for Bastille, if the host has several and Bastille has none yet.
        type: str
      host_bootstrap_release:
        description: The jails' release, such as V(14.3-RELEASE). It is the host's own if unset.
        type: str
      host_bootstrap_mirror:
        description: A URL, or a directory on the host, that holds C(amd64/amd64/RELEASE) or the like.
        type: str
      host_bootstrap_linux:
        description: Turn on the Linuxulator, so that jails can run the Linux builds of agents. It is V(false) if unset.
        type: raw
      host_bootstrap_reboot:
        description: Allow the one reboot that resource accounting needs. It is V(false) if unset.
        type: raw
