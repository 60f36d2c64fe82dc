"""What every profile grants so that programs start, and what it protects unasked."""

from __future__ import annotations

from ..._model import guarded

READ_TREES = (
    "/Applications/Xcode.app",
    "/Library/Apple",
    "/Library/Developer/CommandLineTools",
    "/Library/Frameworks",
    "/Library/Java",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/bin",
    "/opt/homebrew",
    "/private/etc/ssl",
    "/private/var/db/timezone",
    "/private/var/select",
    "/sbin",
    "/usr",
)
READ_FILES = (
    "/",  # dyld aborts without it
    "/Library/Preferences/com.apple.dt.Xcode.plist",
    "/dev",  # ttyname() lists it
    "/dev/random",
    "/dev/urandom",
    "/private/var/db/xcode_select_link",
    *(
        f"/private/etc/{name}"
        for name in (
            *("bashrc", "group", "hosts", "localtime", "passwd", "profile", "protocols", "services", "shells"),
            *("zprofile", "zshenv", "zshrc"),
        )
    ),
)
LINKS = ("/dev/stderr", "/dev/stdin", "/dev/stdout", "/etc", "/tmp", "/var")
DEVICES = ("/dev/null", "/dev/ptmx", "/dev/tty", "/dev/zero")
TERMINALS = "^/dev/ttys[0-9]+$"
# It tells /usr/bin/git which program to run, outside the sandbox too, so writing it takes an option.
XCRUN_CACHE = "^/private/var/folders/[^/]+/[^/]+/T/xcrun_db(-[^/]+)?$"
RESOLVER_SOCKET = "/private/var/run/mDNSResponder"

# By name, because kern.procargs2 holds other processes' environment.
SYSCTL_PREFIXES = ("hw.", "machdep.cpu.", "net.routetable.")
SYSCTLS = (
    *("kern.argmax", "kern.boottime", "kern.hostname", "kern.maxfiles", "kern.maxfilesperproc", "kern.maxproc"),
    *("kern.ngroups", "kern.osproductversion", "kern.osrelease", "kern.ostype", "kern.osvariant_status"),
    *("kern.osversion", "kern.secure_kernel", "kern.usrstack64", "kern.version", "sysctl.proc_cputype", "vm.loadavg"),
)

SERVICES = (
    "com.apple.FSEvents",
    "com.apple.PowerManagement.control",
    "com.apple.SystemConfiguration.DNSConfiguration",
    "com.apple.SystemConfiguration.configd",
    "com.apple.bsd.dirhelper",
    "com.apple.cfprefsd.agent",
    "com.apple.cfprefsd.daemon",
    "com.apple.logd",
    "com.apple.system.notification_center",
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
)

# What `allow` can open, with the Mach services that each one needs.
FEATURES: dict[str, tuple[str, ...]] = {
    "dns": ("com.apple.dnssd.service",),
    "hard_links": (),
    "keychain": (
        "com.apple.SecurityServer",
        "com.apple.secd",
        "com.apple.security.agent",
        "com.apple.security.keychaind",
        "com.apple.securityd",
        "com.apple.securityd.xpc",
    ),
    "tls_trust": ("com.apple.trustd.agent",),
    "xcrun_cache": (),
}

# Neither readable nor writable.
KEYCHAINS = ("Library/Keychains", "/Library/Keychains")
SYSTEM_SECRETS = ("/Library/Keychains", "/opt/homebrew/var", "/usr/local/var")
HOME_SECRETS = (
    *(".anthropic", ".aws", ".azure", ".claude/.credentials.json", ".codex/auth.json", ".config/gcloud", ".config/gh"),
    *(".config/openai", ".docker", ".gemini/oauth_creds.json", ".git-credentials", ".gnupg", ".kube", ".netrc"),
    *(".npmrc", ".pypirc", ".ssh", "Library/Cookies", "Library/Keychains"),
)

# Not writable, because something outside the sandbox runs them later.
SYSTEM_RUN_LATER = ("/Applications", "/Library", "/bin", "/opt/homebrew", "/private/etc", "/sbin", "/usr")
HOME_RUN_LATER = (
    *guarded.IN_PROJECT,
    *(".cargo/bin", ".claude.json", ".config/fish", ".config/git", ".deno/bin", ".local/bin", "bin"),
    "Library/LaunchAgents",
)
GIT = ".git"
PROTECTED = frozenset((*SYSTEM_SECRETS, *HOME_SECRETS, *SYSTEM_RUN_LATER, *HOME_RUN_LATER, GIT))

# Where ssh-agent, Docker and tmux listen.
SHARED_SOCKET_DIRECTORIES = ("/private/tmp", "/private/var/folders", "/private/var/run", "/private/var/tmp")
SHARED_SOCKETS = r"/private/((tmp|var/run)/com\.apple\.launchd\.|tmp/tmux-|var/folders/[^/]+(/[^/]+(/[^/]+)?)?$)"
