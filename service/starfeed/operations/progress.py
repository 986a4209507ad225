"""How a long operation says how far it has come."""

from collections.abc import Callable

# Is told what is being done, how many of them are done, and of how many if that is known.
Progress = Callable[[str, int, int | None], None]
