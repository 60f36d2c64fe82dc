"""LiteLLM's admin API."""

from __future__ import annotations

import json
import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from ..._base import http
from ..._base.errors import KeylessError

PAGE_SIZE = 100


class StatusError(KeylessError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def read_secret(path: Path) -> str:
    return path.read_bytes().decode("utf-8-sig", "replace").strip()


def _master_key(options: Mapping[str, Any]) -> str:
    if bool(options["master_key"]) == bool(options["master_key_file"]):
        raise KeylessError("Give exactly one of master_key and master_key_file.")
    try:
        key: str = (options["master_key"] or read_secret(Path(options["master_key_file"]))).strip()
    except OSError as error:
        raise KeylessError(f"Cannot read master_key_file on the host that runs this task: {error}") from error
    if not re.fullmatch(r"[!-~]+", key):
        raise KeylessError(f"{options['master_key_file'] or 'master_key'} must hold the master key alone, on one line.")
    return key


def _tls_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    if options["ca_file"] and options["ca_certificate"]:
        raise KeylessError("Give only one of ca_file and ca_certificate.")
    try:
        context = ssl.create_default_context(
            cafile=options["ca_file"] or None, cadata=options["ca_certificate"] or None
        )
    except (OSError, TypeError, ValueError) as error:
        raise KeylessError(f"No PEM certificate in {options['ca_file'] or 'ca_certificate'}: {error}") from error
    if not options["validate_certs"]:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _explanation(body: bytes) -> str:
    text = body.decode("utf-8", "replace")
    try:
        reply = json.loads(text)
        text = str(reply["error"]["message"] if "error" in reply else reply["detail"])
    except (ValueError, KeyError, TypeError):
        pass
    # LiteLLM quotes the request in some errors, and the end of a key in others.
    return re.sub(r"[^ -~]+", " ", re.sub(r"\bsk-\S+", "********", text))[:500]


class Client:
    def __init__(self, options: Mapping[str, Any]) -> None:
        advice = "url must be the proxy's root, such as https://proxy.example.org:4000, with no user name or query."
        try:
            parts = urlsplit(options["url"].strip())
            self._host, self._port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise KeylessError(advice) from None
        if parts.scheme not in ("http", "https") or not self._host or "@" in parts.netloc or parts.query:
            raise KeylessError(advice)
        if options["timeout"] <= 0:
            raise KeylessError("timeout must be above zero.")
        self._root = parts.path.rstrip("/").removesuffix("/v1")
        self._timeout = options["timeout"]
        self._tls = _tls_context(options) if parts.scheme == "https" else None
        self.url = f"{parts.scheme}://{parts.netloc}{self._root}"
        self.master_key = _master_key(options)

    def get(self, path: str, **query: object) -> dict[str, Any]:
        return self._request("GET", f"{path}?{urlencode(query)}" if query else path, None)

    def post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        return self._request("POST", path, body)

    def items(self, reply: Mapping[str, Any], field: str) -> list[Any]:
        found = reply.get(field)
        if not isinstance(found, list):
            raise KeylessError(f"{self.url} does not answer as LiteLLM does: its reply has no list of {field}.")
        return found

    def list_keys(self) -> list[dict[str, Any]]:
        """Every key. The server's alias filter is left alone, since its meaning differs between releases."""
        for _attempt in range(3):
            rows: dict[str, dict[str, Any]] = {}
            counts = set()
            page = pages = 1
            while page <= pages:
                reply = self.get("/key/list", page=page, size=PAGE_SIZE, return_full_object="true")
                rows.update((row["token"], row) for row in self.items(reply, "keys"))
                counts.add(reply["total_count"])
                page, pages = page + 1, reply["total_pages"]
            # Someone else's change shifts the pages, and a skipped key would look absent.
            if counts == {len(rows)}:
                return list(rows.values())
        raise KeylessError(f"The keys at {self.url} kept changing while they were read. Run again.")

    def last_deleted_keys(self, alias: str) -> list[dict[str, Any]]:
        """From LiteLLM's archive, the newest first. Some releases take the alias for a substring."""
        query = {"status": "deleted", "key_alias": alias, "sort_by": "created_at", "sort_order": "desc"}
        return self.items(self.get("/key/list", size=PAGE_SIZE, return_full_object="true", **query), "keys")

    def _request(self, method: str, path: str, body: Mapping[str, Any] | None) -> dict[str, Any]:
        target, login = self._root + path, f"Bearer {self.master_key}"
        try:
            response = http.request(
                self._host, self._port, target, body, authorization=login, tls=self._tls, seconds=self._timeout
            )
        except http.NoAnswer as error:
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):
                raise KeylessError(
                    f"The certificate of {self.url} is not trusted ({error.__cause__.verify_message}). "
                    "Check the name in url, and give its issuer as ca_file or ca_certificate."
                ) from error
            raise KeylessError(
                f"Cannot reach the LiteLLM proxy at {self.url}: {error}. "
                "Check that it runs, and the scheme, host and port in url."
            ) from error
        status, reply = response.status, response.json()
        answered = f"{self.url} answered {method} {path.partition('?')[0]} with status {status}"
        if 300 <= status < 400:
            raise StatusError(f"{answered}, a redirect, which is never followed. Set url to the final address.", status)
        if status == 401 or (status == 403 and method == "GET"):
            raise StatusError(f"{answered}: it does not accept the master key. Check master_key(_file).", status)
        if status != 200:
            raise StatusError(f"{answered}: {_explanation(response.body)}", status)
        if reply is None:
            raise KeylessError(f"{answered}, but not with a JSON object. Check that url names a LiteLLM proxy.")
        return reply
