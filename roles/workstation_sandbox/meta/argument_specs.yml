---
# An option is raw where Ansible's own type would refuse a value that the role accepts, such as an empty one.
argument_specs:
  main:
    short_description: Agent sandboxes on a Linux workstation or a Mac
    description:
      - Installs srt, the declared agents and toolchains, and the C(keyless) command, and sets up each of C(sandboxes).
      - A sandbox that is no longer listed is stopped, and its files stay.
    options:
      workstation_sandbox_state:
        description: With V(absent), all sandboxes are stopped, and the programs and accounts are removed.
        type: str
        choices: [present, absent]
        default: present
      workstation_sandbox_backend:
        description: On a Mac, V(seatbelt), which is the default, or V(srt). Linux has only V(srt).
        type: str
      workstation_sandbox_claude_code:
        description:
          - A list of settings for a Claude Code that runs outside C(keyless run), each made from a declared C(sandbox).
          - An entry has C(sandbox), and either C(user) or a C(scope) of V(managed). A C(state) of V(absent) takes it back.
        type: raw
      workstation_sandbox_discard_work:
        description: With O(workstation_sandbox_state=absent), delete every sandbox's home and clone too.
        type: bool
        default: false
