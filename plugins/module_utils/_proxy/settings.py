"""The checked `keyless_proxy_*` variables, and the form in which they travel to the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Price:
    """USD per million tokens."""

    input: float = 0.0
    output: float = 0.0


@dataclass(frozen=True)
class Model:
    name: str
    provider: str
    model: str
    api_key: str = field(default="", repr=False)
    api_base: str = ""
    price: Price | None = None
    free: bool = False
    keep_key: bool = False


@dataclass(frozen=True)
class Settings:
    """Where a value is bad, `problems` says so and the field holds its default."""

    problems: Sequence[str]
    models: Sequence[Model]
    listen: str
    port: int
    address: str
    tls: bool
    database_url: str = field(repr=False)
    redis_url: str = field(repr=False)
    state: str
    discard_database: bool
    ollama: bool

    def to_options(self) -> dict[str, Any]:
        """The secrets go apart, since Ansible masks every value under a `no_log` option wherever it appears."""
        settings = asdict(self)
        secrets = {name: settings.pop(name) for name in ("database_url", "redis_url")}
        secrets["api_keys"] = [model.pop("api_key") for model in settings["models"]]
        return {"settings": settings, "secrets": secrets}

    @classmethod
    def from_options(cls, settings: Mapping[str, Any], secrets: Mapping[str, Any]) -> Settings:
        models = tuple(
            Model(**{**model, "api_key": key, "price": model["price"] and Price(**model["price"])})
            for model, key in zip(settings["models"], secrets["api_keys"])
        )
        return cls(
            database_url=secrets["database_url"], redis_url=secrets["redis_url"], **{**settings, "models": models}
        )
