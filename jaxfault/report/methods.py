"""All that is needed to repeat a sweep: a paragraph for a paper, and a study file."""

from jaxfault.report.subject import Subject
from jaxfault.text import counted

SPLITS = {
    "runs": "Whole runs, or in a long history whole events and blocks of time, went to one side of the split",
    "time-blocks": "Each run was cut into a training, a validation and a test block, which leaks",
    "shuffled-windows": "Overlapping windows were shuffled before the split, which leaks",
}


def methods(subject: Subject) -> list[str]:
    paragraph = [_data(subject)]
    alike: dict[str, list[str]] = {}
    for model in filter(subject.manifest["models"].__contains__, subject.contest.scored):
        alike.setdefault(_training(subject, model), []).append(model)
    paragraph += [f"{', '.join(models)}: {how}." for how, models in alike.items()]
    places = {
        ", ".join(
            value if name == "devices" else f"{name} {value}" for name, value in result["environment"].items()
        )
        for model in subject.ranked
        for result in (origin.result() for origin in subject.origins(model))
    }
    return [
        " ".join(paragraph),
        "Each seed's temperature was fitted on validation windows, and all scores are from test "
        "windows. Models were compared "
        f"{'fold by fold' if subject.scores.folds else 'seed by seed'}, "
        "with Student's paired t-test under Holm's "
        "correction, the exact Wilcoxon signed-rank test, and two one-sided t-tests for equivalence within "
        f"{subject.unit.margin(subject.contest.margin)}. {subject.contest.runs.note} It ran on "
        f"{'; '.join(sorted(filter(None, places)))}.",
    ]


def _data(subject: Subject) -> str:
    data, counts, protocol = subject.data, subject.data["windows"], subject.manifest["protocol"]
    named = (
        f"The data set {data['name']} (fingerprint {data['fingerprint'][:16]}) has "
        f"{counted(len(data['sensors']), 'sensor')} and {len(data['classes'])} classes."
    )
    if protocol["evaluation"]:
        return (
            f"{named} Models that were trained on {data['trained_on']} were scored on "
            f"{counts['test']:,} of its "
            "windows, with their own scaling and temperature."
        )
    folds = f" in each of {protocol['folds']} stratified folds" * bool(protocol["folds"])
    gave = f"fold {protocol['fold'] or 0} had" if folds else "that gave"
    return (
        f"{named} {SPLITS[protocol['split']]}{folds}; at {counts['length']} rows a window, {gave} "
        f"{counts['train']:,} training, {counts['validation']:,} validation and {counts['test']:,} "
        "test windows. The split was the same for every model and seed. A window took its last "
        f"row's label, and sensors were standardised on training rows{' within each fold' * bool(folds)}."
    )


def _training(subject: Subject, model: str) -> str:
    settings, seeds = subject.settings[model], sorted({int(own.seed) for own in subject.origins(model)})
    numbers = (
        f"seeds {seeds[0]} to {seeds[-1]}"
        if seeds[-1] - seeds[0] + 1 == len(seeds) > 1
        else f"seed {', '.join(map(str, seeds))}"
    )
    spaced = f", {settings['hop']} rows apart" * (settings["hop"] > 1)
    scored = f", scored on one window in {settings['stride']}" * (settings["stride"] > 1)
    if "weights_from" in settings:
        how = f"the weights and temperatures of {settings['weights_from']}"
    elif settings["network_kind"] == "imported":
        how = "trained elsewhere, and added as predictions"
    elif settings["network_kind"] == "scikit-learn":
        how = "fitted by scikit-learn"
    else:
        results = (origin.result() for origin in subject.origins(model))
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
    if settings["network"] == "Auto":
        how += (
            ", blended by validation with a linear discriminant and extremely randomised trees on fixed "
            "features, which were then fitted again with the validation windows"
        )
    if settings["train_runs"]:
        how += f", on {counted(settings['train_runs'], 'training run')} of each class"
    if settings["rare_share"] < 1:
        rare = settings["rare_class"] or "each fault"
        how += f", on {100 * settings['rare_share']:.3g}% of the training windows of {rare}"
    if search := settings["search"]:
        space = ", ".join(f"{name} in {values}" for name, values in search["space"].items())
        scored += (
            f". Its settings were chosen by validation macro-F1 from at most {search['trials']} trials of "
            f"Optuna's TPE sampler with successive halving, over {space}"
        ) + ", anew in each fold; those above are the first fold's" * bool(subject.scores.folds)
    return f"{numbers}, windows of {settings['window']} rows{spaced}{read}, {how}{scored}"
