"""Presets, agents and toolchains: the files under catalog/, extended by the inventory."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._base.errors import KeylessError
from ...module_utils._model import values
from ...module_utils._model.reader import Field

DIRECTORY = Path(__file__).resolve().parents[3] / "catalog"
PLATFORMS = ("linux", "macos", "freebsd")
_PARTS = ("packages", "npm", "commands", "env", "files", "home_files", "checks")

package_name = values.matching(r"[A-Za-z0-9][A-Za-z0-9+._@/-]*(?<!-)", "a package name, such as jq")
variable_name = values.matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name. Use letters, digits and _")
_file_name = values.matching(r"(?!(.*/)?\.\.?(/|$))[\w.-]+(/[\w.-]+)*", "a relative file name, such as .config/x.json")
_simple_name = values.matching(r"[A-Za-z0-9][A-Za-z0-9._-]*", "a name of letters, digits, dots and hyphens")


@dataclass(frozen=True)
class Catalog:
    presets: dict[str, Any]
    agents: dict[str, Any]
    toolchains: dict[str, Any]

    def components(self, sandbox: Mapping[str, Any], platform: str) -> list[dict[str, Any]]:
        """What a sandbox's toolchains and agent consist of on `platform`."""
        agent = self.agents[sandbox["agent"]]
        toolchains = dict.fromkeys([*agent["toolchains"], *sandbox["toolchains"]])
        return [entry[platform] for entry in [*(self.toolchains[name] for name in toolchains), agent]]


@functools.cache
def _shipped(name: str) -> dict[str, Any]:
    return dict(yaml_load((DIRECTORY / f"{name}.yml").read_text(encoding="utf-8")))


def linux_runtime() -> dict[str, Any]:
    return _shipped("linux-runtime")


def read_catalog(variables: Mapping[str, Any], problems: list[str]) -> Catalog:
    def entries(kind: str) -> dict[str, Field]:
        added = Field(variables.get(f"sandbox_{kind}"), f"sandbox_{kind}", problems).decoded()
        shipped = added.holding(_shipped(kind))
        return {str(name).lower().lstrip("@"): field[name] for field in (shipped, added) for name in field.names()}

    toolchains = {
        name: _read_component(f"toolchain {name}", field.mapping(_PARTS + PLATFORMS))
        for name, field in entries("toolchains").items()
    }
    agents = {
        name: {
            **_read_component(f"agent {name}", field.mapping((*_PARTS, *PLATFORMS, "toolchains"))),
            "toolchains": field["toolchains"].each(values.one_of(toolchains)),
        }
        for name, field in entries("agents").items()
    }
    return Catalog({name: field.value for name, field in entries("presets").items()}, agents, toolchains)


def _read_component(title: str, field: Field) -> dict[str, Any]:
    common = _read_parts(field)
    component = {}
    for platform in PLATFORMS:
        own = _read_parts(field[platform].mapping(_PARTS))
        component[platform] = {
            "title": title,
            "npm": own["npm"] or common["npm"],
            "packages": common["packages"] + own["packages"],
            **{part: {**common[part], **own[part]} for part in ("commands", "checks", "env", "files", "home_files")},
        }
    return component


def _read_parts(field: Field) -> dict[str, Any]:
    def table(part: str, read_name: Any) -> dict[str, Field]:
        return {field[part].holding(name).read(read_name): field[part][name] for name in field[part].names()}

    return {
        "packages": field["packages"].each(package_name),
        "npm": field["npm"].read(_npm_directory_and_files),
        **{
            part: {
                name: [word.read(values.line) for word in words.items()]
                for name, words in table(part, _simple_name).items()
            }
            for part in ("commands", "checks")
        },
        "env": {name: value.read(values.line, "") for name, value in table("env", variable_name).items()},
        "files": {name: text.read(_content, "") for name, text in table("files", _file_name).items()},
        "home_files": {name: text.read(_content, "") for name, text in table("home_files", _file_name).items()},
    }


def _content(value: object) -> object:
    if isinstance(value, Mapping) and list(value) == ["from_catalog"]:
        path = DIRECTORY / _simple_name(value["from_catalog"])
        if not path.is_file():
            raise KeylessError(f"the catalog has no file {path.name!r}. Give the text itself.")
        return path.read_text(encoding="utf-8")
    return value


def _npm_directory_and_files(value: object) -> dict[str, Any]:
    text = values.line(value)
    if text in locked_npm_projects():
        return {"directory": text, "files": locked_npm_projects()[text]}
    pinned = re.fullmatch(r"((?:@[\w.-]+/)?[\w][\w.-]*)@([0-9]+\.[0-9]+\.[0-9]+[\w.+-]*)", text)
    if not pinned:
        raise KeylessError(f"{text!r} is not a pinned npm package. Write name@1.2.3.")
    manifest = json.dumps({"private": True, "dependencies": {pinned[1]: pinned[2]}})
    return {"directory": text.replace("/", "+"), "files": {"package.json": manifest}}


@functools.cache
def locked_npm_projects() -> dict[str, dict[str, str]]:
    return {
        project.name: {path.name: path.read_text(encoding="utf-8") for path in project.glob("package*.json")}
        for project in (DIRECTORY / "npm").iterdir()
    }
