"""What a page is asked for, checked as it is read."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from starfeed.errors import ConfigError
from starfeed.model.star import Star, Table
from starfeed.operations.lineage import Page
from starfeed.postgres.connection import Connection
from starfeed.settings import MAX_KEY, Settings

ROWS = 50

Context = dict[str, Any]


class PageError(Exception):
    def __init__(self, status: HTTPStatus, explanation: str) -> None:
        super().__init__(explanation)
        self.status = status


class KeyFormError(PageError):
    """It is shown on the form, with what was typed."""


@dataclass(frozen=True)
class Request:
    connection: Connection
    star: Star
    settings: Settings
    query: dict[str, list[str]]

    def text(self, name: str) -> str:
        return self.query.get(name, [""])[0]

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name) or str(default)
        if not (text.isdecimal() and len(text) < 20 and int(text) <= MAX_KEY):
            raise PageError(HTTPStatus.BAD_REQUEST, f"{name} must be a whole number")
        return int(text)

    def page(self, name: str = "skip") -> Page:
        """With one row more than is shown, which tells whether there is a next page."""
        return Page(self.number(name), ROWS + 1)

    def table(self) -> Table:
        try:
            if name := self.text("dimension"):
                return self.star.dimension(name)
            return self.star.table(self.text("table"))
        except ConfigError as error:
            raise PageError(HTTPStatus.NOT_FOUND, str(error)) from None
