"""How a long operation says how far it has come."""

import asyncio
from collections.abc import Callable

from starfeed.processes import Pipe

# Is told what is being done, how many of them are done, and of how many if that is known.
Progress = Callable[[str, int, int | None], None]


class JointProgress:
    """Of processes that go through the same steps. Shows the step of the one that is behind."""

    def __init__(self, show: Progress) -> None:
        self._show = show
        self._steps: dict[str, dict[object, tuple[int, int | None]]] = {}  # in their order
        self._at: dict[object, str] = {}  # the step of each process that is at work

    def tell(self, who: object, what: str, done: int, total: int | None) -> None:
        self._steps.setdefault(what, {})[who] = done, total
        self._at[who] = what
        step = next(each for each in self._steps if each in self._at.values())
        counts, totals = zip(*self._steps[step].values(), strict=True)
        self._show(step, sum(counts), None if None in totals else sum(totals))

    def finish(self, who: object) -> None:
        self._at.pop(who, None)

    def listen(self, pipe: Pipe) -> None:
        """To a process that sends the arguments of `Progress`, and closes the pipe at its end."""
        loop = asyncio.get_running_loop()

        def hear() -> None:
            try:
                self.tell(pipe, *pipe.recv())
            except (EOFError, OSError):
                loop.remove_reader(pipe.fileno())
                self.finish(pipe)

        loop.add_reader(pipe.fileno(), hear)
