"""Keeps one failure from ending a benchmark that has many rows."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator

from turns import Timer

FAILED = "**failed**"
SHOWN_CHARACTERS = 500  # from each end of a long message


class Attempt:
    """The work behind one cell or row of a table."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.failed = False

    @contextlib.contextmanager
    def trying(self) -> Iterator[None]:
        """An error ends the block, and is reported at once on the standard error."""
        try:
            yield
        except Exception as error:
            self.failed = True
            text = " ".join(str(error).split()) or repr(error)
            if len(text) > 2 * SHOWN_CHARACTERS:
                text = f"{text[:SHOWN_CHARACTERS]} … {text[-SHOWN_CHARACTERS:]}"
            print(f"{self.label} failed: {text}\n", end="", file=sys.stderr, flush=True)

    def guard(self, timer: Timer) -> Timer:
        """Returns a timer that sits out its turns after a failure, so that the others keep theirs."""

        def time_calls(calls: int) -> float:
            if not self.failed:
                with self.trying():
                    return timer(calls)
            return math.inf

        return time_calls


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.end = time.monotonic() + seconds

    def left(self, most: float = math.inf) -> float:
        """Returns how long the next step may take, and fails if there is no time for it."""
        left = self.end - time.monotonic()
        if left <= 0:
            raise RuntimeError(f"the limit of {self.seconds:g} s has passed")
        return min(left, most)
