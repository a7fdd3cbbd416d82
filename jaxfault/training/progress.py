"""The progress of one model, with a time to finish that counts training and evaluation but not compiling."""

import time

from tqdm.auto import tqdm

from jaxfault.progress import in_words, progress_bar, say

ESTIMATE_AFTER_SECONDS = 1.5
LONG_SECONDS = 20 * 60


class Progress:
    """Work is counted in training steps."""

    def __init__(
        self, name: str, total: float, done: float = 0, *, show: bool = True, advice: str = ""
    ) -> None:
        self.name, self.total, self.done, self.show, self.advice = name, total, done, show, advice
        self.bar: tqdm | None = None
        self.began, self.advanced, self.estimated = 0.0, 0.0, not show

    def begin(self) -> None:
        self.bar = progress_bar(self.name, self.total, done=self.done, show=self.show)
        self.began = self.advanced = time.perf_counter()

    def advance(self, work: float) -> None:
        if self.bar is None or not self.show:
            return
        self.bar.update(min(work + 1e-6, self.bar.total - self.bar.n))  # rounding must not end it at 99%
        now = time.perf_counter()
        took, self.advanced = now - self.advanced, now
        if not self.estimated and now - self.began >= ESTIMATE_AFTER_SECONDS:
            self.estimated = True
            # From the latest work alone, since the first and shortest calls are mostly overhead.
            left = took * (self.bar.total - self.bar.n) / work
            say(f"{self.name}: about {in_words(left)} to go." + f" {self.advice}" * (left > LONG_SECONDS))

    def skip(self, work: float) -> None:
        """Forget work that early stopping has saved."""
        if self.bar is not None:
            self.bar.total -= work

    def note(self, text: str) -> None:
        if self.bar is not None:
            self.bar.set_postfix_str(text, refresh=False)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
