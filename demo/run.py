"""`make demo`: set this machine up, then show an agent's answer and a refused request.

PROVIDER=anthropic, openai or gemini uses that provider's usual key variable. PROVIDER=ollama uses a running Ollama.
MODEL names another model than the default. Without PROVIDER, a model named `echo` repeats the question.
The agent is Claude Code with PROVIDER=anthropic, and otherwise a small one for Deno.
"""

from __future__ import annotations

import http.client
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

CHECKOUT = Path(__file__).resolve().parents[1]
PLAYBOOK = Path(sys.executable).with_name("ansible-playbook")
HAS_RUN = CHECKOUT / ".cache/demo-has-run"
PAID = {
    "anthropic": ("ANTHROPIC_API_KEY", "claude-haiku-4-5"),
    "openai": ("OPENAI_API_KEY", "gpt-6-luna"),
    "gemini": ("GEMINI_API_KEY", "gemini-3.5-flash-lite"),
}


def choose_model(environ: Mapping[str, str]) -> dict[str, str]:
    provider, model = environ.get("PROVIDER", "").lower() or "echo", environ.get("MODEL", "")
    if provider == "echo":
        return {"PROVIDER": "echo", "MODEL": "echo"}
    if provider == "ollama":
        host = environ.get("OLLAMA_HOST") or "127.0.0.1"
        url = urlsplit(host if "://" in host else f"http://{host}")
        base = f"{url.scheme}://{url.netloc}{'' if url.port or '://' in host else ':11434'}"
        return {"PROVIDER": provider, "MODEL": model or first_ollama_model(base), "API_BASE": base}
    if provider not in PAID:
        sys.exit(f"PROVIDER={provider} is not known. Use {', '.join(PAID)} or ollama, or leave it out.")
    variable, default = PAID[provider]
    if not environ.get(variable):
        sys.exit(f"PROVIDER={provider} needs its key in the environment variable {variable}.")
    return {"PROVIDER": provider, "MODEL": model or default, "API_KEY": environ[variable]}


def first_ollama_model(base: str) -> str:
    url = urlsplit(base)
    connection = (http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection)(
        url.netloc, timeout=10
    )
    try:
        connection.request("GET", "/api/tags")
        return str(json.load(connection.getresponse())["models"][0]["name"])
    except (OSError, http.client.HTTPException, ValueError, LookupError) as error:
        sys.exit(f"No Ollama with a model answers at {base} ({error!r}). Start it and pull one, or set OLLAMA_HOST.")


def refuse_to_replace_a_deployment(as_root: list[str]) -> None:
    """The demo's inventory would stop every other sandbox, and replace the proxy's models."""
    if Path("/etc/keyless").exists():
        listing = subprocess.run(
            [*as_root, "ls", "/etc/keyless/sandboxes"], capture_output=True, text=True, check=False
        )
        names = [name for name in listing.stdout.split() if not re.fullmatch(r"demo-[0-9]+", name)]
        if names != ["demo"] and (names or not HAS_RUN.exists()):
            sys.exit(
                "This machine has a deployment that the demo would replace. Add a sandbox to its inventory instead."
            )


def show(title: str, *words: str) -> int:
    print(f"\n== {title}\n$ {shlex.join(['keyless', *words])}", flush=True)
    return subprocess.call(["/usr/local/bin/keyless", *words], stdin=subprocess.DEVNULL)


def main() -> str | None:
    model = {f"KEYLESS_DEMO_{name}": value for name, value in choose_model(os.environ).items()}
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    refuse_to_replace_a_deployment(as_root)
    HAS_RUN.parent.mkdir(exist_ok=True)
    HAS_RUN.touch()
    needs_password = (
        as_root and subprocess.run(["sudo", "-kn", "true"], capture_output=True, check=False).returncode != 0
    )
    command = [str(PLAYBOOK), "-i", "demo/inventory", *(["--ask-become-pass"] if needs_password else [])]
    if subprocess.call([*command, "site.yml"], cwd=CHECKOUT, env={**os.environ, **model}) != 0:
        return "The set-up failed. The last task above says why."
    is_claude = model["KEYLESS_DEMO_PROVIDER"] == "anthropic"
    asking = ["claude", "-p"] if is_claude else ["deno-agent"]
    if show("The agent gets an answer", "run", "demo", "--", *asking, "Say hello from inside a sandbox.") != 0:
        return "The agent got no answer."
    refused = show(
        "An unlisted host is refused", "run", "demo", "--", "curl", "-s", "--fail-with-body", "http://unlisted.invalid/"
    )
    # 22 is curl's status for an HTTP error.
    if refused != 22 or show("The boundary, probed from inside", "verify", "demo") != 0:
        return "The sandbox is not as closed as it should be."
    print("\nYour projects' sandboxes share a budget of $1 a day, which demo/inventory/hosts.yml sets.")
    print(f"In a project:  keyless here{' -- claude' if is_claude else ''}")
    print(f"Remove it:     {shlex.join([*command, 'playbooks/teardown.yml'])}")
    return None


if __name__ == "__main__":
    sys.exit(main())
