"""The `keyless_proxy_*` variables of one host, checked and normalised."""

from __future__ import annotations

import contextlib
import difflib
import ipaddress
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ..module_utils._proxy.settings import Model as Model
from ..module_utils._proxy.settings import Price, Settings

PREFIX = "keyless_proxy_"
VARIABLES = (
    "models",
    "listen",
    "port",
    "address",
    "tls",
    "database_url",
    "redis_url",
    "engine",
    "state",
    "discard_database",
    "ollama",
)
PROVIDERS = ("anthropic", "openai", "gemini", "ollama", "openai_compatible", "echo")
_MODEL_FIELDS = ("name", "provider", "model", "api_key", "keep_key", "api_base", "price", "free")
_NEED_A_KEY = ("anthropic", "openai", "gemini")
_ALWAYS_FREE = ("ollama", "echo")
# In a key's list of models, LiteLLM reads these as "every model" and the like.
_RESERVED_NAMES = ("all-proxy-models", "all-team-models", "all-router-models", "no-default-models")
_HOST_NAME = re.compile(r"([a-z0-9_]([a-z0-9_-]*[a-z0-9_])?\.)*[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?")

_T = TypeVar("_T")


class _Fields:
    """Reads the fields of one mapping. A parser reports a bad value with a ValueError that does not quote secrets."""

    def __init__(self, values: Mapping[str, Any], problems: list[str], where: str = "", prefix: str = "") -> None:
        self.values, self.problems, self.where, self.prefix = values, problems, where, prefix

    def complain(self, name: str, text: str) -> None:
        self.problems.append(f"{self.where}{self.prefix}{name}: {text}")

    def has(self, name: str) -> bool:
        value = self.values.get(self.prefix + name)
        return bool(value.strip()) if isinstance(value, str) else value is not None

    def get(self, name: str, parse: Callable[[Any], _T], default: _T) -> _T:
        try:
            return parse(self.values[self.prefix + name]) if self.has(name) else default
        except ValueError as error:
            self.complain(name, str(error))
            return default

    def refuse_unknown(self, known: Sequence[str]) -> None:
        for name in self.values:
            if name not in known:
                # `{api_key:sk-1}` lacks a space, which makes the secret a part of the field's name.
                shown = re.sub(r"(?s)\W.*", "...", str(name))[:24]
                self.complain(shown, f"there is no such field. {_suggest(shown, known)}")


def read_proxy(variables: Mapping[str, Any]) -> Settings:
    problems: list[str] = []
    fields = _Fields(variables, problems, prefix=PREFIX)
    _refuse_misspelt_variables(variables, problems)
    listen = fields.get("listen", _listen_address, "127.0.0.1")
    listen_ip = ipaddress.ip_address(listen)
    address = fields.get("address", _dial_address, listen)
    if listen_ip.is_unspecified and not fields.has("address"):
        try:
            address = _dial_address(variables.get("ansible_host") or variables.get("inventory_hostname"))
        except ValueError:
            fields.complain("address", f"set it to the name or address that gates dial, since {listen} is a wildcard.")
    settings = Settings(
        problems=problems,
        models=_read_models(fields.get("models", _list, []), problems),
        listen=listen,
        port=fields.get("port", _port, 4000),
        address=address,
        tls=fields.get("tls", _boolean, not listen_ip.is_loopback),
        database_url=fields.get("database_url", _database_url, ""),
        redis_url=fields.get("redis_url", _redis_url, ""),
        state=fields.get("state", _one_of("present", "absent"), "present"),
        discard_database=fields.get("discard_database", _boolean, False),
        ollama=fields.get("ollama", _boolean, False),
    )
    fields.get("engine", _one_of("auto", "wasm"), "auto")  # Both name the one engine that there is.
    if settings.state == "absent":
        # Removal must not wait for a provider key that is no longer at hand.
        problems[:] = [problem for problem in problems if not problem.startswith(f"{PREFIX}models")]
    return settings


def _refuse_misspelt_variables(names: Iterable[str], problems: list[str]) -> None:
    """Only near misses: other roles and users may have variables with this prefix."""
    for name in names:
        suffix = str(name).removeprefix(PREFIX)
        if suffix != str(name) and suffix not in VARIABLES:
            for nearest in difflib.get_close_matches(suffix, VARIABLES, n=1, cutoff=0.65):
                problems.append(f"{name}: there is no such variable. Did you mean {PREFIX}{nearest}?")


def _read_models(entries: Sequence[Any], problems: list[str]) -> tuple[Model, ...]:
    models: dict[str, Model] = {}
    for number, entry in enumerate(entries, 1):
        where = f"{PREFIX}models, entry {number}: "
        if not isinstance(entry, Mapping):
            problems.append(f"{where}write a mapping, such as {{name: mistral, provider: ollama}}.")
            continue
        fields = _Fields(entry, problems, where)
        if not fields.has("name"):
            fields.complain("name", "it is missing. Give the name that sandboxes list under `models`.")
        name = fields.get("name", _model_name, "")
        if name:
            fields.where = f"{PREFIX}models, model {name}: "
        model = _read_model(name, fields)
        if name in models:
            fields.complain("name", "it is used twice. Rename or remove one.")
        elif name:
            models[name] = model
    return tuple(models.values())


def _read_model(name: str, fields: _Fields) -> Model:
    fields.refuse_unknown(_MODEL_FIELDS)
    provider = fields.get("provider", _one_of(*PROVIDERS), "")
    if not fields.has("provider"):
        fields.complain("provider", f"it is missing. Use one of {', '.join(PROVIDERS)}.")
    keep_key = fields.get("keep_key", _boolean, False)
    if provider in _NEED_A_KEY and not fields.has("api_key") and not keep_key:
        fields.complain(
            "api_key",
            f"it is missing or empty. Give your {provider} API key, from a vault for example. "
            "To go on with the key that an earlier run stored, add keep_key: true.",
        )
    if provider == "openai_compatible" and not fields.has("api_base"):
        fields.complain("api_base", "it is missing. Give the server's URL, such as http://127.0.0.1:8000/v1.")
    for unused in ("api_key", "keep_key", "api_base") if provider == "echo" else ():
        if fields.has(unused):
            fields.complain(unused, "echo calls no provider. Remove it.")
    price = _read_price(fields)
    free = fields.get("free", _boolean, provider in _ALWAYS_FREE and price is None)
    if free and price not in (None, Price()):
        fields.complain("free", "a model with a price is not free. Remove one of the two.")
    return Model(
        name=name,
        provider=provider,
        model=fields.get("model", _provider_model, name),
        api_key=fields.get("api_key", _api_key, ""),
        api_base=fields.get("api_base", _api_base, ""),
        price=price,
        free=free or price == Price(),
        keep_key=keep_key,
    )


def _read_price(model: _Fields) -> Price | None:
    values: Mapping[str, Any] | None = model.get("price", _price_mapping, None)
    if not values:
        return None
    fields = _Fields(values, model.problems, f"{model.where}price.")
    sides = ("input", "output")
    fields.refuse_unknown(sides)
    for side in sides:
        if not fields.has(side):
            fields.complain(side, "it is missing. Give USD per million tokens.")
    return Price(*(fields.get(side, _dollars, 0.0) for side in sides))


def _suggest(word: str, known: Sequence[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Use one of {', '.join(known)}."


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise ValueError("it must be one piece of text. Put it in quotes.")
    return str(value).strip()


def _list(value: Any) -> Sequence[Any]:
    if isinstance(value, str):
        # INI inventories and `-e name=value` deliver JSON as text.
        with contextlib.suppress(ValueError):
            value = json.loads(value.removeprefix("\ufeff"))
    if isinstance(value, Mapping) and (not value or "name" in value):
        return [value] if value else []
    if isinstance(value, (str, bytes)) or not isinstance(value, Sequence):
        raise ValueError("write a list, such as [{name: mistral, provider: ollama}].")
    return value


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        word = re.sub("[- ]", "_", _text(value).lower())
        if word not in choices:
            raise ValueError(f"that is not a choice. {_suggest(word, choices)}")
        return word

    return parse


def _boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("write true or false.")
    return word in ("true", "yes", "on", "1")


def _port(value: Any) -> int:
    text = str(value).strip()
    if not re.fullmatch("[0-9]{4,5}", text) or not 1024 <= int(text) <= 65535:
        raise ValueError("write a whole number from 1024 to 65535. The proxy does not run as root.")
    return int(text)


def _ip_address(text: str) -> str | None:
    try:
        return None if "%" in text else str(ipaddress.ip_address(text.removeprefix("[").removesuffix("]")))
    except ValueError:
        return None


def _listen_address(value: Any) -> str:
    text = value.strip().lower() if isinstance(value, str) else ""
    address = "127.0.0.1" if text == "localhost" else _ip_address(text)
    if address is None:
        raise ValueError(f"write one IP address of this host, or 0.0.0.0 for all. The port goes in {PREFIX}port.")
    return address


def _dial_address(value: Any) -> str:
    text = _text(value).lower().removesuffix(".")
    address = _ip_address(text)
    if address is not None and not ipaddress.ip_address(address).is_unspecified:
        return address
    if len(text) > 253 or not _HOST_NAME.fullmatch(text) or re.fullmatch("[0-9.]+", text):
        raise ValueError("write the host name or IP address that gates dial, with no scheme and no port.")
    return text


def _model_name(value: Any) -> str:
    name = _provider_model(value)
    if name in _RESERVED_NAMES:
        raise ValueError(f"LiteLLM gives {name} a meaning of its own. Choose another name.")
    return name


def _provider_model(value: Any) -> str:
    text = _text(value)
    # LiteLLM expands `*`, splits at commas and looks `os.environ/NAME` up.
    if not re.fullmatch(r"[A-Za-z0-9/@][A-Za-z0-9._:/@+-]*", text) or text.startswith("os.environ/"):
        raise ValueError("use letters, digits and . _ : / @ + - only. Wildcards are not supported: list each model.")
    return text


def _api_key(value: Any) -> str:
    text = _text(value)
    if text.startswith("os.environ/"):
        raise ValueError("give the key itself, from a vault or with lookup('env', 'NAME').")
    if not re.fullmatch("[!-~]+", text):
        raise ValueError("it holds a space, a line break or a character outside ASCII. Copy the key again.")
    return text


def _is_url(text: str, schemes: Sequence[str]) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0 and bool(re.fullmatch("[!-~]+", text))
    except ValueError:
        return False


def _is_login_url(text: str, schemes: Sequence[str]) -> bool:
    """An unescaped # or @ in the password would cut it short."""
    return _is_url(text, schemes) and "#" not in text and text.count("@") <= 1


def _api_base(value: Any) -> str:
    text = _text(value)
    if not _is_url(text, ("http", "https")):
        raise ValueError("write a URL that begins with http:// or https://.")
    if "@" in urlsplit(text).netloc or "?" in text or "#" in text:
        raise ValueError("leave the login, query and fragment out. A credential goes in api_key.")
    return text.rstrip("/")


def _database_url(value: Any) -> str:
    text = _text(value)
    if not _is_login_url(text, ("postgresql", "postgres")):
        raise ValueError(
            "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any symbol in the password."
        )
    if not urlsplit(text).path.strip("/"):
        raise ValueError("end it with the database's name, as in postgresql://USER:PASSWORD@HOST/DATABASE.")
    return text


def _redis_url(value: Any) -> str:
    text = _text(value)
    if not _is_login_url(text, ("redis", "rediss")):
        raise ValueError("write redis://:PASSWORD@HOST:PORT, or rediss:// for TLS, and percent-encode the password.")
    return text


def _price_mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("write {input: 3, output: 15}, in USD per million tokens.")
    return value


def _dollars(value: Any) -> float:
    try:
        amount = float(str(value).strip().removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise ValueError("write a number of USD per million tokens, 0 or more, such as 2.5.")
    return amount
