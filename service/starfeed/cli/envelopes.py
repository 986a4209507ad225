"""Prints a reject or a kept message."""

import base64
import json
import re
import sys
from collections.abc import Mapping
from typing import Any

from starfeed.cli.output import cell, say
from starfeed.formats.body.packing import readable
from starfeed.model.envelope import Envelope
from starfeed.settings import Settings


def _text(envelope: Envelope, settings: Settings) -> str:
    return readable(envelope, settings.max_message_bytes).decode(errors="backslashreplace")


def body_as_json(envelope: Envelope, settings: Settings) -> dict[str, str]:
    exact = base64.b64encode(bytes(envelope.body)).decode()
    return {"body": _text(envelope, settings), "body_base64": exact}


def print_envelope(
    envelope: Envelope, fields: Mapping[str, Any] | None, settings: Settings
) -> None:
    """Without `fields`, only the body: its exact bytes, unless they would go to a terminal."""
    if fields is None and not sys.stdout.isatty():
        sys.stdout.buffer.write(bytes(envelope.body))
        return
    for name, value in (fields or {}).items():
        shown = json.dumps(value, ensure_ascii=False) if name == "properties" else value
        say(f"{name}: {cell(shown)}")
    # `splitlines` would swallow the control characters that it also splits at.
    for line in [*re.split(r"\r?\n", _text(envelope, settings).expandtabs()), ""]:
        say(line)
