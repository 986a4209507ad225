"""Failures, sorted by what starfeed does about them."""


class StarfeedError(Exception):
    """The work can't go on. The message is one line, with the cause and the remedy."""

    exit_code = 1


class ConfigError(StarfeedError):
    """Bad usage, settings or model: trying again would fail the same way."""

    exit_code = 2


class OutageError(StarfeedError):
    """A server is away. The worker waits and tries again, and the messages wait too."""

    def __init__(self, server: str, cause: str) -> None:
        super().__init__(f"{server} is unavailable ({cause}); check that it is up, and its URL")
        self.server, self.cause = server, cause


class RejectionError(Exception):
    """One message is bad: it is set aside, and its neighbours load.

    `reason` may quote values, so only `kind` goes to logs.
    """

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(kind)
        self.kind = kind
        self.reason = reason
