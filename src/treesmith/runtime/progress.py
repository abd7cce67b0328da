"""A progress bar that appears only once a fit has proved long."""

import sys
import threading
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from tqdm import tqdm

QUIET_SECONDS = 2.0


class Progress:
    """A bar that shows late and only in a terminal or notebook if `verbose="auto"`, and at once if True."""

    def __init__(self, description: str, verbose: bool | int | str) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._enabled = is_watched if verbose == "auto" else bool(verbose)
        self._due = time.monotonic() + (QUIET_SECONDS if verbose == "auto" else 0)
        self._description = description
        self._done = 0.0
        self._bar: tqdm | None = None
        self._lock = threading.Lock()

    def advance(self, share: float) -> None:
        if not self._enabled:
            return
        with self._lock:
            self._done = min(self._done + share, 1.0)
            if self._bar is None and time.monotonic() >= self._due:
                from tqdm import tqdm

                layout = "{l_bar}{bar}| {remaining} left"
                self._bar = tqdm(
                    desc=self._description, total=1.0, initial=self._done, leave=False, bar_format=layout
                )
            if self._bar is not None:
                self._bar.update(self._done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
