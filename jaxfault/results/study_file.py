"""A sweep folder's settings as a study file, with every one written out so that it rests on no default."""

import json
from typing import Any

from jaxfault.results.manifest import Manifest

NOT_SETTINGS = ("network", "network_kind", "origin", "code", "weights_from", "search", "tuned")


def study_text(manifest: Manifest, seeds: list[int], file: str) -> str:
    """A model with a `search` repeats it."""
    data, models, reference = manifest["data"], manifest["models"], manifest.get("reference")
    searches = [own["search"] for own in models.values() if own["search"]]
    head = {
        "data": data["source"] or "THE DATA THAT WAS GIVEN IN PYTHON",
        "seeds": seeds,
        "reference": reference if models.get(reference, {}).get("origin") else None,
    }
    head |= {name: search[name] for search in searches for name in ("trials", "parallel")}
    text = [f"# jaxfault sweep {file} --out NEW_FOLDER", *_lines(head | manifest["protocol"])]
    text += ["", "[reading]", *_lines(data["reading"])]
    for name, identity in models.items():
        settings = {k: v for k, v in identity.items() if k not in NOT_SETTINGS and not isinstance(v, dict)}
        model = {"model": identity.get("origin") or identity["network"], "name": name}
        entry = ["[[models]]", *_lines(model | settings)]
        if searches:
            entry += ["[models.space]", *_lines((identity["search"] or {}).get("space", {}))]
        if not identity.get("origin"):
            entry = [f"# {line}" for line in ("This one was given in Python, or as predictions.", *entry)]
        text += ["", *entry]
    return "\n".join(text) + "\n"


def _lines(values: dict[str, Any]) -> list[str]:
    # JSON's scalars and lists are TOML's too.
    return [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
        if value is not None
    ]
