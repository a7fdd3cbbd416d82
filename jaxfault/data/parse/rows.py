"""The chunk that every stage takes and gives."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

Texts = Shaped[np.ndarray, " row"]  # Python objects


class Rows(NamedTuple):
    runs: Int[np.ndarray, " row"]
    times: Float[np.ndarray, " row"]
    values: Float[np.ndarray, "row sensor"]  # one column if each row is one reading
    tags: Int[np.ndarray, " row"]  # then the sensor of each row
    labels: Int[np.ndarray, " row"]
    places: Int[np.ndarray, " row"]
    stamps: Texts  # the times as they were written
    problems: Texts  # why a row cannot be used at all, or ""

    @classmethod
    def of(cls, runs: np.ndarray, times: np.ndarray, values: np.ndarray, labels: np.ndarray) -> "Rows":
        zeros, blank = (np.broadcast_to(x, len(times)) for x in (np.int32(0), np.array("", object)))
        return cls(runs, times, values, zeros, labels, np.arange(len(times)), blank, blank)

    def take(self, rows: slice | np.ndarray) -> "Rows":
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return Rows(*(field[rows] for field in self))


def joined_rows(pieces: Iterable[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*pieces, strict=True)))


def texts(length: int) -> Texts:
    return np.full(length, "", object)
