"""Settings, from flags or the environment."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from starfeed.errors import ConfigError

MAX_KEY = 2**63 - 1


class Address(NamedTuple):
    host: str
    port: int


class KeyRange(NamedTuple):
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.low}-{self.high}"


def read_address(text: str) -> Address:
    match = re.fullmatch(r"\[?(.+?)\]?:(\d{1,5})", text)
    if not match or int(match[2]) > 65535:
        raise ValueError("write it as HOST:PORT, such as 127.0.0.1:9464")
    return Address(match[1], int(match[2]))


def _key_range(text: str) -> KeyRange:
    match = re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", text)
    if not match or not 0 < int(match[1]) < int(match[2]) <= MAX_KEY:
        raise ValueError("write it as LOW-HIGH with 0 < LOW < HIGH, such as 1-999999999")
    return KeyRange(int(match[1]), int(match[2]))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STARFEED_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    database_url_file: Path | None = None
    amqp_url: SecretStr | None = None
    amqp_url_file: Path | None = None
    model: Path | None = None
    metrics_address: Annotated[Address, NoDecode, BeforeValidator(read_address)] = Field(
        default="127.0.0.1:9464"  # type: ignore[assignment]
    )
    batch_size: int = Field(default=2000, ge=1, le=30_000)
    processes: int | None = Field(default=None, ge=1, le=64)
    key_range: Annotated[Annotated[KeyRange, BeforeValidator(_key_range)] | None, NoDecode] = None
    max_message_bytes: int = Field(default=16 * 2**20, ge=1, le=512 * 2**20)
    max_depth: int = Field(default=64, ge=1, le=200)
    # An index entry holds about 2,700 bytes.
    max_key_bytes: int = Field(default=1000, ge=1, le=2000)

    @property
    def database(self) -> str:
        return _url("DATABASE", self.database_url, self.database_url_file, "postgresql", "postgres")

    @property
    def amqp(self) -> str:
        return _url("AMQP", self.amqp_url, self.amqp_url_file, "amqp", "amqps")


def _url(server: str, value: SecretStr | None, file: Path | None, *schemes: str) -> str:
    name = f"STARFEED_{server}_URL"
    if value is not None:
        url = value.get_secret_value()
    elif file is not None:
        try:
            url = file.read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise ConfigError(f"{name}_FILE can't be read: {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{name}_FILE is not UTF-8; save {file} as UTF-8") from None
    else:
        raise ConfigError(f"{name} is not set; set it to {schemes[0]}://USER:PASSWORD@HOST/NAME")
    if url.partition("://")[0] not in schemes:
        raise ConfigError(f"{name} must start with {schemes[0]}:// or {schemes[1]}://")
    return checked_url(name, url)


def checked_url(name: str, url: str) -> str:
    """Misread, such a URL would send a piece of its password to a name server or another host."""
    if re.match(r"[\w+]+://(?:[^/?#@]*@[^/?#]*@|[^/?#@]*:[^/?#@]*[/?#][^=@]*@)", url):
        raise ConfigError(f"{name} can't be read; percent-encode any @ : / ? # in the password")
    return url


def read_settings(**flags: Any) -> Settings:
    """The environment's settings, under the flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = f"STARFEED_{first['loc'][0]}".upper()
        raise ConfigError(f"{name}: {first['msg'].removeprefix('Value error, ')}") from None
