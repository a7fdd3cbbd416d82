"""A study: all that decides a sweep's results, from a TOML file or from arguments."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from jaxfault.data.options import ReadOptions, read_options
from jaxfault.data.sources import DOWNLOADED, SIMULATED
from jaxfault.errors import InputError, unknown_name
from jaxfault.experiment.choices import Choice, as_choices, setting_key
from jaxfault.models import Recipe
from jaxfault.models.own import names_a_file

PACKAGE = Path(__file__).parents[1]
BUILT_IN = next(folder for folder in (PACKAGE / "sweeps", PACKAGE.parent / "sweeps") if folder.is_dir())
TRIALS = 64  # of a search that is given no number
LENGTHS = ("epochs", "steps")
KEYS: dict[str, Any] = {
    "models": str | list[str | dict[str, Any]],
    "data": str,
    "seeds": int | list[int],
    "out": str,
    "quick": bool,
    "split": str,
    "reference": str,
    "settings": dict[str, Any],
    "grid": dict[str, Any],
    "reading": dict[str, Any],
    "folds": int,
    "fold": int,
    "trials": int,
    "parallel": int,
    "space": dict[str, Any],
}


@dataclass(frozen=True, eq=False)
class Study:
    """`settings` reach each model that has them, and `grid` makes a configuration of each of its points.

    `seeds` is a count or the seeds' numbers. `data` and the `reading` options are those of `load`.
    `reference` is the model that reports test the others against. `folds` cross-validates, and `fold`
    trains one of those folds alone. With `trials` or a `space`, each model is tuned before its seeds train.
    """

    models: Choice | Iterable[Choice] = "ctkan"
    data: Any = "sim-ricker"
    seeds: int | Iterable[int] = 10
    out: str | Path | None = None
    quick: bool = False
    split: str = "runs"
    reference: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)
    folds: int | None = None
    fold: int | None = None
    trials: int | None = None
    parallel: int = 8  # trials that train side by side; fixed, so that a search is the same on any device
    space: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_tuned(self) -> bool:
        has_own_space = any(isinstance(m, Mapping) and m.get("space") for m in as_choices(self.models))
        return self.trials is not None or bool(self.space) or has_own_space

    def changed(self, **options: Any) -> "Study":
        """With these options over its own. `epochs`, `window` and `hop` are settings. None is no change."""
        given = {name: value for name, value in options.items() if value is not None}
        settings = dict(given.pop("settings", {})) | {
            k: given.pop(k) for k in ("epochs", "window", "hop") if k in given
        }
        grid, space = dict(given.pop("grid", {})), dict(given.pop("space", {}))
        reading = dict(given.pop("reading", {})) | {k: given.pop(k) for k in list(given) if k not in KEYS}
        overruled = {*settings, *grid, *space}
        if given.get("quick") or overruled & set(LENGTHS):
            overruled.update(LENGTHS)
            given.setdefault("quick", self.quick and "epochs" not in {*settings, *grid})

        def kept(values: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in values.items() if name not in overruled}

        if "models" in given:
            given.setdefault("reference", None)
        else:
            given["models"] = [kept(m) if isinstance(m, Mapping) else m for m in as_choices(self.models)]
        return replace(
            self,
            **given,
            settings=kept(self.settings) | settings,
            grid=kept(self.grid) | grid,
            space=kept(self.space) | space,
            reading={**self.reading, **reading},
        )


def list_studies() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def read_study(name: str | Path) -> Study:
    """A TOML file, or a built-in study by its name. Paths in a file count from its folder."""
    path = Path(name).expanduser()
    if not path.is_file() and path.parent in (Path(), Path("sweeps")) and path.stem.lower() in list_studies():
        path = BUILT_IN / f"{path.stem.lower()}.toml"
    if not path.is_file():
        raise InputError(
            f"There is no file {name}. {unknown_name('built-in study', path.stem, list_studies())}"
        )
    try:
        return _study(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None


def _study(written: dict[str, Any], folder: Path) -> Study:
    if not (values := _keyed(written)):
        raise InputError('It is empty. Give it at least its models, as in models = ["departure"].')
    for key, value in values.items():
        for table, names in (("settings", Recipe.__annotations__), ("reading", ReadOptions.__annotations__)):
            if key in names:
                raise InputError(f"{key} belongs under the heading [{table}].")
        if key not in KEYS:
            raise unknown_name("key", key, KEYS)
        try:
            msgspec.convert(value, KEYS[key])
        except msgspec.ValidationError as error:
            raise InputError(f"{key} cannot be {value!r}. {error}.") from None
    for table in ("settings", "grid", "space", "reading"):
        values[table] = _with_paths(_keyed(values.get(table, {})), folder)
        for key in values[table].keys() & KEYS.keys() - {"grid"}:
            raise InputError(f"{key} stands under [{table}]. Move it above the first heading.")
    read_options(**values["reading"])
    entries = [
        {"model": m} if isinstance(m, str) else m for m in as_choices(values.get("models", Study.models))
    ]
    values["models"] = [_with_paths(_keyed(entry), folder) for entry in entries]  # type: ignore[arg-type]
    return Study(**_with_paths(values, folder))


def _keyed(table: Mapping[str, Any]) -> dict[str, Any]:
    """Keys in any letter case, with hyphens as on the command line."""
    keyed = {setting_key(key): value for key, value in table.items()}
    if len(keyed) < len(table):
        raise InputError(f"Two of the keys {', '.join(table)} are spellings of one. Keep one of them.")
    return keyed


def _with_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    def is_path(key: str, value: str) -> bool:
        if key == "data":
            return value not in (*SIMULATED, *DOWNLOADED)
        return key in ("out", "events", "priors") or (key == "model" and names_a_file(value))

    return {
        key: str(folder / Path(value).expanduser())
        if isinstance(value, str) and is_path(key, value)
        else value
        for key, value in table.items()
    }
