"""Recognise credentials among the files that `home` lists. No message shows a value."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import PurePath

# A file or a directory, wherever it lies.
_PLACES = re.compile(
    r"""/(
        \.credentials\.json | \.codex/auth\.json | opencode/(mcp-)?auth\.json | \.anthropic | \.config/openai
      | \.gemini/(oauth_creds|mcp-oauth-tokens|gemini-credentials)\.json | github-copilot/(apps|hosts)\.json
      | [._]netrc | \.git-credentials | git/credentials | gh/hosts\.yml | glab-cli/config\.yml | \.config/hub
      | \.aws/(credentials|sso|cli/cache) | \.azure | \.config/gcloud | \.kube/config | \.docker/config\.json
      | containers/auth\.json | \.pypirc | \.(cargo|gem)/credentials(\.toml)? | credentials\.tfrc\.json
      | huggingface/(token|stored_tokens) | \.vault-token | \.vault[_-]pass\w*(\.txt)? | \.pgpass | \.mylogin\.cnf
      | \.gnupg/(private-keys-v1\.d|secring\.gpg) | \.password-store | share/keyrings | Library/(Cookies|Keychains)
      | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | [^/]*\.(p12|pfx|kdbx)
      | \.env(\.(?!(example|sample|template|tmpl|dist|defaults|schema)\b)[\w-]+)*(?!/)
    )(/|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_SHAPES = {
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^`]{0,200}?[A-Za-z0-9+/]{40}|AGE-SECRET-KEY-1\w{50}",
    "a model provider's key": rb"\bsk-(ant-[a-z]+[0-9]{2}-|proj-|svcacct-|or-v1-)[\w-]{20,}|\bsk-[A-Za-z0-9]{32,}",
    "a Google API key": rb"\bAIza[\w-]{35}",
    "a forge's token": rb"\bgh[pousr]_[A-Za-z0-9]{36,}|\bgithub_pat_\w{50,}|\bglpat-[\w-]{20,}",
    "a registry's token": rb"\bnpm_[A-Za-z0-9]{36}|\bpypi-AgE[\w-]{50,}|\bhf_[A-Za-z]{34}\b",
    "an AWS key": rb"\b(AKIA|ASIA)[A-Z0-9]{16}\b",
    "a Slack token": rb"\bxox[bpa]-[0-9]{8,}-[\w-]{20,}",
}
# In prose and in programs these would mostly be examples and variables, so they count only in settings.
_SETTINGS = ("", ".json", ".jsonc", ".toml", ".yml", ".yaml", ".ini", ".conf", ".cfg", ".cnf", ".properties", ".env")
_SCRIPTS = (".sh", ".bash", ".zsh", ".fish", ".csh", ".local")
_BACKUP = re.compile(r"(?i)(~|[._-](backup|bak|old|orig|save|tmp)([._-]?[0-9][0-9T:Z-]*)?|\.[0-9]+)+$")
# A service makes a key or a token. A person chooses a password, so that can be a plain word or a number.
_NAME = rb"((?P<issued>(api|access|secret|private|master)[_-]?key|token)|secret|password|passwd|_auth|authorization)"
_VALUE = rb"""["']?((bearer|basic|token) +)?(?P<value>[\w+][\w+/=.:@!#%*~-]{7,})(?![\w(\[])"""
_IN_SETTINGS = (
    ("a key or a password", _NAME + rb"""["']?[ \t]*[:=][ \t]*""" + _VALUE),
    # As fish and csh write it.
    ("a key or a password", rb"\bset(env)?([ \t]+-[\w-]+)*[ \t]+\w*?" + _NAME + rb"[ \t]+" + _VALUE),
    ("a URL with a password", rb"://[\w.%+-]+:(?P<value>[^\s/@$<{\"']+)@(?!localhost\b|127\.0\.0\.1\b)"),
)
_NOT_ISSUED = re.compile(rb"[0-9][0-9_]{0,14}|[A-Za-z][a-z]{0,14}([_.-][A-Za-z][a-z]{0,14})*")
#: In a line, it overrules a guess from a setting's name. Other scanners know the same words.
HARMLESS = "pragma: allowlist secret"
_EXAMPLE = re.compile(
    rb"(?i)example|placeholder|your[_-]|change[_-]?me|redacted|^(unset|undefined|not[_-]?set)(\b|_)|x{8}|\.\.\."
)
# A variable's name, a version, or a reference to a secret that lies elsewhere.
_NO_SECRET = re.compile(rb"[A-Z]+(_[A-Z]+)+|[0-9]+(\.[0-9]+)+\S*|(env|op|file|https?|os|process)[:.].*|pass(word)?")


def is_known_place(path: str) -> bool:
    return any(_PLACES.search(f"/{each}") for each in (path, _BACKUP.sub("", path)))


def _holds_settings(name: str) -> bool:
    original = PurePath(_BACKUP.sub("", name))
    return original.suffix.lower() in _SETTINGS + _SCRIPTS or original.name.lower().startswith(".env.")


def _is_harmless(found: re.Match[bytes]) -> bool:
    value, text = found["value"], found.string
    if _EXAMPLE.search(value) or _NO_SECRET.fullmatch(value):
        return True
    if found.groupdict().get("issued") and _NOT_ISSUED.fullmatch(value):
        return True
    return HARMLESS.encode() in text[found.end() :].partition(b"\n")[0]


def found_in(content: bytes, names: Collection[str], keys: Collection[str]) -> str:
    """What the file holds and where, or nothing. It goes by each of `names`, and `keys` are the proxy's."""

    def at(position: int, what: str) -> str:
        line = content.count(b"\n", 0, position) + 1
        return f"{what} in line {line}"

    for key in (key.encode() for key in keys if key.encode() in content):
        return at(content.index(key), "one of the proxy's provider keys")
    for what, shape in _SHAPES.items():
        for found in (found for found in re.finditer(shape, content) if not _EXAMPLE.search(found[0])):
            return at(found.start(), what)
    if b"\0" in content or not any(map(_holds_settings, names)):
        return ""
    for what, setting in _IN_SETTINGS:
        for found in re.finditer(setting, content, re.IGNORECASE):
            if not _is_harmless(found):
                return at(found.start(), what)
    return ""
