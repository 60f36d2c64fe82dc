---
argument_specs:
  main:
    short_description: Agent sandboxes in FreeBSD jails
    description:
      - Builds an image for each distinct set of packages, and clones it into a jail for each of C(sandboxes).
      - Installs the C(keyless) command, the start check and the watchdog.
      - A sandbox that is no longer listed is stopped, and its files stay.
    options:
      agent_jail_state:
        description: With V(absent), all sandboxes are stopped and the programs are removed.
        type: str
        choices: [present, absent]
        default: present
      agent_jail_discard_work:
        description: With O(agent_jail_state=absent), delete every jail and image too.
        type: bool
        default: false
      agent_jail_packages:
        description: What every image holds, C(bash git gmake gh tmux python3) if unset. It must include bash and Python.
        type: list
        elements: raw
      agent_jail_repository:
        description: A package repository for images in place of FreeBSD's, as a URL or a directory on the host.
        type: str
      agent_jail_image_egress:
        description: What the build of an image may reach. If unset, C(*.freebsd.org), npm's registry and conda-forge.
        type: list
        elements: raw
      agent_jail_image_generation:
        description: Any text. Change it to build new images, with the packages of the day.
        type: str
