"""What to explain, and how hard to look. The command's `--help` reads this, so it imports no library."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from jaxfault.errors import InputError, unknown_name

Edge = Sequence[int]  # a KAN's layer, input and output, each counted from 0

ANALYSES = ("sensors", "bands", "kan", "channels", "attention", "features")
MOST_SEEDS, MOST_EDGES = 64, 20
RANGES = {
    "class_windows": (1, 100_000),
    "channel_windows": (1, 100_000),
    "channels": (1, 32),
    "steps": (4, 512),
}


@dataclass(frozen=True)
class Settings:
    """Windows are counted for each seed, which draws its own."""

    only: str | Sequence[str] = ()  # some of the `ANALYSES`; by default, all that apply
    seeds: int | Sequence[int] = MOST_SEEDS  # at most this many, or their numbers
    seed: int | None = None  # whose KAN curves, single windows and t-SNE are shown; by default, the first
    class_windows: int = 512  # shared evenly among the classes
    channel_windows: int = 128  # the CTKAN paper takes 2,000, of one seed
    channels: int = 8
    steps: int = 32
    edges: Sequence[Edge] = ()

    def __post_init__(self) -> None:
        for name, (least, most) in RANGES.items():
            if not isinstance(value := getattr(self, name), Integral) or not least <= int(value) <= most:
                option = name.replace("_", "-")
                raise InputError(f"--{option} takes a whole number from {least} to {most:,}, not {value}.")
        for name in set(self.analyses) - set(ANALYSES):
            raise unknown_name("analysis", name, ANALYSES)
        for edge in self.edges:
            if (
                not isinstance(edge, Sequence)
                or [isinstance(n, Integral) and int(n) >= 0 for n in edge] != [True] * 3
            ):
                raise InputError(f"An edge is a layer, an input and an output, such as 0,17,3, not {edge}.")
        if len(self.edges) > MOST_EDGES:
            raise InputError(
                f"A figure holds up to {MOST_EDGES} edges, not {len(self.edges)}. Ask for fewer."
            )

    @property
    def analyses(self) -> list[str]:
        """Those asked for, by name or by an edge."""
        only = self.only if isinstance(self.only, str) else ",".join(self.only)
        return [*(only.lower().replace(",", " ").split() or ANALYSES), *["kan"] * bool(self.edges)]
