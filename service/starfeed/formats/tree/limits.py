"""How large a message's tree may be, whatever its format."""

from starfeed.errors import RejectionError
from starfeed.model.weight import scaled
from starfeed.settings import Settings

MAX_NAME = 1000  # Names are cached.
_MAX_NODES = 1_000_000  # each of which takes up to 350 bytes
_REMEDY = "split it, or raise STARFEED_MAX_MESSAGE_BYTES"


class Limits:
    def __init__(self, settings: Settings) -> None:
        self.bytes = settings.max_message_bytes
        self.nodes = scaled(_MAX_NODES, settings)
        self.depth = settings.max_depth

    def too_long(self, size: int) -> RejectionError:
        return RejectionError(
            "too_large",
            f"the message has {size:,} bytes and the limit is {self.bytes:,}; {_REMEDY}",
        )

    def unpacks_too_long(self) -> RejectionError:
        return RejectionError(
            "too_large", f"the message unpacks to more than {self.bytes:,} bytes; {_REMEDY}"
        )

    def too_many(self) -> RejectionError:
        return RejectionError(
            "too_large",
            f"the message has more than {self.nodes:,} elements and attributes; {_REMEDY}",
        )

    def too_deep(self) -> RejectionError:
        return RejectionError(
            "too_deep",
            f"the message nests deeper than {self.depth} elements; "
            "flatten it, or raise STARFEED_MAX_DEPTH",
        )

    def long_name(self) -> RejectionError:
        return RejectionError(
            "too_large",
            f"the message has a name or namespace of more than {MAX_NAME:,} characters; shorten it",
        )
