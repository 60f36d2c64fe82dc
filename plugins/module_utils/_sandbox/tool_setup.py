"""What shows ordinary tools their way out through the gate."""

from __future__ import annotations

from .places import Places


def environment(name: str, places: Places) -> dict[str, str]:
    proxy = f"http://{places.gate}:{places.egress_port}"
    # Only the sandbox's own servers and the model port bypass the gate. Private addresses go through it.
    direct = ",".join(dict.fromkeys(["localhost", "127.0.0.1", "::1", places.gate]))
    proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
    return {
        "HOME": places.home,
        "USER": "agent",
        "LOGNAME": "agent",
        "LANG": "C.UTF-8",
        "PATH": f"{places.config}/bin:{places.home}/.local/bin:/usr/local/bin:/usr/bin:/bin",
        "KEYLESS_SANDBOX": name,
        "KEYLESS_MODEL_URL": f"http://{places.gate}:{places.model_port}",
        **proxies,
        **{variable.upper(): value for variable, value in proxies.items()},
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": "--disable-warning=UNDICI-EHPA",
        "NPM_CONFIG_UPDATE_NOTIFIER": "false",
        "GIT_CONFIG_SYSTEM": f"{places.config}/gitconfig",
        "MAVEN_OPTS": " ".join(
            f"-D{scheme}.proxyHost={places.gate} -D{scheme}.proxyPort={places.egress_port}"
            for scheme in ("http", "https")
        ),
    }


def maven_settings(places: Places) -> str:
    proxies = "".join(
        f"    <proxy><id>gate-{scheme}</id><protocol>{scheme}</protocol><host>{places.gate}</host>"
        f"<port>{places.egress_port}</port><nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>\n"
        for scheme in ("https", "http")
    )
    return f"<settings>\n  <proxies>\n{proxies}  </proxies>\n</settings>\n"
