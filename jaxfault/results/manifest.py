"""A sweep folder's `sweep.json`: migrating an old one, and telling whether a sweep agrees with it."""

from typing import Any

import numpy as np

Manifest = dict[str, Any]

# What format 1 did before these could be set.
PROTOCOL_BEFORE = {"folds": None, "fold": None, "evaluation": None}
SETTINGS_BEFORE = {"hop": 1, "train_runs": 0, "rare_class": "", "rare_share": 1.0, "search": None}
NETWORKS_BEFORE: dict[str, dict[str, Any]] = {
    **{network: {"width": 128} for network in ("CTKAN", "CNNTransformerMLP", "CNNKAN", "CNN1D")},
    "Transformer": {"width": 64},
    "RandomForest": {"leaf_windows": 1},
    "BoostedTrees": {"step_size": 0.1, "leaves": 31},
}


def migrated(manifest: Manifest) -> Manifest:
    """With every setting written out, so that a sweep which changes a newer one is refused too."""

    def filled(settings: dict[str, Any]) -> dict[str, Any]:
        is_ours = settings["network_kind"] in ("built-in", "scikit-learn") and "code" not in settings
        before = SETTINGS_BEFORE | (NETWORKS_BEFORE.get(settings["network"], {}) if is_ours else {})
        return settings | {name: value for name, value in before.items() if name not in settings}

    models = {name: filled(settings) for name, settings in manifest["models"].items()}
    return manifest | {"protocol": PROTOCOL_BEFORE | manifest["protocol"], "models": models}


def disagreements(found: Manifest, asked: Manifest) -> list[str]:
    """What was asked for that differs from what the folder was made with."""
    differences = _differences(found["protocol"], asked["protocol"])
    for name, settings in found["models"].items():
        for other, own in asked["models"].items():
            if other.casefold() == name.casefold() and not differences:
                differences = _differences(settings | {"name": name}, own | {"name": other}, f"{name}'s ")
    if not differences and found["data"]["fingerprint"] != asked["data"]["fingerprint"]:
        was, now = (own["data"].get("longest_window", np.inf) for own in (found, asked))
        longer = f"; windows of {now} rows may need another split than its {was}" * (now > was)
        return [
            f"other data ({found['data']['name']}, whose readings, labels or split differ from these{longer})"
        ]
    return differences


def extended(found: Manifest, asked: Manifest) -> Manifest:
    """With the models of a sweep that agrees, and the place of its data, which may have moved."""
    models = {name: found["models"].get(name, {}) | own for name, own in asked["models"].items()}
    data = (asked if asked["data"]["source"] else found)["data"]
    return found | {"data": data, "models": found["models"] | models}


def _differences(found: dict[str, Any], asked: dict[str, Any], owner: str = "") -> list[str]:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return f"({', '.join(f'{name} {shown(own)}' for name, own in value.items())})"
        return "unset" if value is None else str(value)

    return [
        f"{owner}{name} {shown(found[name])}, not {shown(value)}"
        for name, value in asked.items()
        if name in found and name != "origin" and found[name] != value
    ]
