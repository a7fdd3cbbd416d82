"""All that is needed to repeat a sweep: a paragraph for a paper, and a study file."""

import json
from typing import Any

from jaxfault.report.subject import Subject
from jaxfault.text import counted

NOT_SETTINGS = ("network", "network_kind", "origin", "code", "weights_from")
SPLITS = {
    "runs": "Whole runs, or in a long history whole events and blocks of time, went to one side of the split",
    "time-blocks": "Each run was cut into a training, a validation and a test block, which leaks",
    "shuffled-windows": "Overlapping windows were shuffled before the split, which leaks",
}


def methods(subject: Subject) -> list[str]:
    data, counts = subject.data, subject.data["windows"]
    paragraph = [
        f"The data set {data['name']} (fingerprint {data['fingerprint'][:16]}) has "
        f"{counted(len(data['sensors']), 'sensor')} and {len(data['classes'])} classes. "
        f"{SPLITS[subject.manifest['protocol']['split']]}; at {counts['length']} rows a window, that "
        f"gave {counts['train']:,} training, {counts['validation']:,} validation and {counts['test']:,} "
        "test windows. The split was the same for every model and seed. A window took its last "
        "row's label, and sensors were standardised on training rows."
    ]
    alike: dict[str, list[str]] = {}
    for model in subject.contest.scored:
        alike.setdefault(_training(subject, model), []).append(model)
    paragraph += [f"{', '.join(models)}: {how}." for how, models in alike.items()]
    places = {
        ", ".join(
            value if name == "devices" else f"{name} {value}" for name, value in result["environment"].items()
        )
        for model in subject.ranked
        for result in (subject.folder.result(model, seed) for seed in subject.seeds(model))
    }
    return [
        " ".join(paragraph),
        "Each seed's temperature was fitted on validation windows, and all scores are from test "
        "windows. Models were compared seed by seed, with Student's paired t-test under Holm's "
        "correction, the exact Wilcoxon signed-rank test, and two one-sided t-tests for equivalence within "
        f"{subject.unit.margin(subject.contest.margin)}. {subject.contest.runs.note} It ran on "
        f"{'; '.join(sorted(filter(None, places)))}.",
    ]


def _training(subject: Subject, model: str) -> str:
    settings, seeds = subject.settings[model], subject.seeds(model)
    numbers = (
        f"seeds {seeds[0]} to {seeds[-1]}"
        if seeds[-1] - seeds[0] + 1 == len(seeds) > 1
        else f"seed {', '.join(map(str, seeds))}"
    )
    scored = f", scored on one window in {settings['stride']}" * (settings["stride"] > 1)
    if "weights_from" in settings:
        how = f"the weights and temperatures of {settings['weights_from']}"
    elif settings["network_kind"] == "imported":
        how = "trained elsewhere, and added as predictions"
    elif settings["network_kind"] == "scikit-learn":
        how = "fitted by scikit-learn"
    else:
        results = (subject.folder.result(model, seed) for seed in seeds)
        used = (name for result in results for name in result.get("trained_in", [settings["precision"]]))
        precision = " and ".join(dict.fromkeys(used))
        length = f"{settings['steps']:,} steps" if settings["steps"] else counted(settings["epochs"], "epoch")
        how = (
            f"{'at most ' * bool(settings['patience'])}{length} of "
            f"{settings['optimizer'].replace('w', 'W').replace('a', 'A', 1)} in {precision} "
            f"at batch size {settings['batch_size']}, with a cosine schedule from "
            f"{settings['learning_rate']:g} and weight decay {settings['weight_decay']:g}, keeping the "
            f"weights with the best validation {settings['monitor'].replace('_f', '-F')}"
        )
    read = " as departures from normal behaviour" * (settings.get("front_end") == "departures")
    return f"{numbers}, windows of {settings['window']} rows{read}, {how}{scored}"


def study_text(subject: Subject) -> str:
    """A study with every setting written out, so that it does not rest on any default."""

    def lines(values: dict[str, Any]) -> list[str]:
        # JSON's scalars and lists are TOML's too.
        return [
            f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in values.items()
            if value is not None
        ]

    seeds = sorted({seed for model in subject.settings for seed in subject.folder.seeds(model)})
    reference = subject.manifest.get("reference")
    head = {
        "data": subject.data["source"] or "THE DATA THAT WAS GIVEN IN PYTHON",
        "seeds": seeds,
        "reference": reference if subject.settings.get(reference, {}).get("origin") else None,
    }
    text = ["# jaxfault sweep study.toml --out NEW_FOLDER", *lines(head | subject.manifest["protocol"])]
    text += ["", "[reading]", *lines(subject.data["reading"])]
    for model, identity in subject.settings.items():
        settings = {
            key: value
            for key, value in identity.items()
            if key not in NOT_SETTINGS and not isinstance(value, dict)
        }
        entry = [
            "[[models]]",
            *lines({"model": identity.get("origin") or identity["network"], "name": model} | settings),
        ]
        if not identity.get("origin"):
            entry = [f"# {line}" for line in ("This one was given in Python, or as predictions.", *entry)]
        text += ["", *entry]
    return "\n".join(text) + "\n"
