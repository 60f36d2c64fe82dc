"""What stays read-only in a directory that the operator shares as `rw`, because programs on the host obey it."""

_START_UP = (
    *(".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".gitconfig", ".profile"),
    *(".zlogin", ".zlogout", ".zprofile", ".zshenv", ".zshrc"),
)
#: At the top of the directory.
IN_PROJECT = (*_START_UP, ".claude", ".codex", ".envrc", ".gemini", ".idea", ".mcp.json", ".vscode")
#: In each git directory. `commondir` makes git take its configuration and hooks from another one.
IN_GIT = ("commondir", "config", "config.worktree", "hooks")
