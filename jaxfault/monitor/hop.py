"""Judging only every n-th window of a run. The rows between repeat the last answer."""

import numpy as np
from jaxtyping import Bool

from jaxfault.data.dataset import streaks


class Hop:
    """The state of one run. No array changes in place, so `copy` keeps it."""

    def __init__(self, rows: int) -> None:
        self.rows, self.streaks, self.last = rows, dict[str, int](), dict[str, np.ndarray]()

    def due(self, name: str, wanted: Bool[np.ndarray, " row"]) -> Bool[np.ndarray, " row"]:
        """The first of each stretch of `wanted` rows, and every n-th after it."""
        if self.rows == 1:
            return wanted
        count = streaks(wanted, self.streaks.get(name, 0))
        self.streaks = self.streaks | {name: int(count[-1])}
        return wanted & ((count - 1) % self.rows == 0)

    def repeat(self, columns: dict[str, np.ndarray], due: np.ndarray, wanted: np.ndarray) -> None:
        """Fill the `wanted` rows of each column from the last that was `due`."""
        if self.rows == 1:
            return
        source = np.maximum.accumulate(np.where(due, np.arange(1, len(due) + 1), 0))
        for name, column in columns.items():
            held = np.concatenate([self.last.get(name, column[:1]), column])[source]
            column[wanted], self.last = held[wanted], self.last | {name: held[-1:]}
