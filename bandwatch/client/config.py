"""The small TOML file that says where a deployment's services are."""

import json
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bandwatch.errors import BandwatchError

FORMAT_VERSION = 1
FILE_NAME = "client.toml"
SERVICES = ("ingest", "preprocess", "classify", "history")
_KEYS = (*SERVICES, "kafka", "prometheus")
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", re.ASCII)


class ConfigError(BandwatchError):
    """A config file that is missing or cannot be used."""


@dataclass(frozen=True)
class Config:
    addresses: dict[str, str]  # HOST:PORT by service

    def address(self, service: str) -> str:
        if service not in self.addresses:
            raise ConfigError(f'the config file has no line {service} = "HOST:PORT"')
        return self.addresses[service]

    def to_toml(self) -> str:
        values = {"version": FORMAT_VERSION, **self.addresses}
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def default_data_dir() -> Path:
    return Path(os.environ.get("BANDWATCH_DATA_DIR") or platformdirs.user_data_dir("bandwatch"))


def split_address(address: object) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not match or not 0 < int(match[2]) < 2**16:
        raise ValueError(f"{address!r} is not HOST:PORT")
    return match[1].strip("[]"), int(match[2])


def load_config(path: Path | None = None) -> Config:
    """Read `path`, else the file that BANDWATCH_CONFIG names, else the local stack's."""
    named = path or os.environ.get("BANDWATCH_CONFIG")
    path = Path(named or default_data_dir() / FILE_NAME)
    if not named and not path.exists():
        raise ConfigError(
            "no local stack is running: start one with `bandwatch up`, or give --config FILE"
        )
    try:
        written = tomllib.loads(path.read_text("utf-8-sig"))
        values = {key.lower(): value for key, value in written.items()}
        if len(values) < len(written):
            raise ValueError("a key is given twice")
        if (version := str(values.pop("version", FORMAT_VERSION))) != str(FORMAT_VERSION):
            raise ValueError(f"it is of version {version}; this Bandwatch reads {FORMAT_VERSION}")
        for key, address in values.items():
            if key not in _KEYS:
                raise ValueError(f"{key!r} is not one of {', '.join(_KEYS)}")
            split_address(address)
    except OSError as error:
        raise ConfigError(f"cannot read the config file {path}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"cannot use the config file {path}: {error}") from None
    return Config(values)
