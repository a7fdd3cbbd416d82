"""All that is decided about a dataset before the window length is known."""

import hashlib
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Bool, Int

from jaxfault.data.audit import audit, check_runs
from jaxfault.data.names import some
from jaxfault.data.runs import Dataset, Finding, blocks, stretches
from jaxfault.data.split import TRAIN, assign_rows, assign_shuffled, assign_time_blocks, history_lengths
from jaxfault.data.suspects import find_suspects
from jaxfault.errors import unknown_name

UNUSED = -1
LEAKY_SPLITS = {
    "time-blocks": "LEAKY: each run was cut in three, so the test continues events that training has seen.",
    "shuffled-windows": "LEAKY: overlapping windows were shuffled, so test windows share rows with training.",
}
SPLITS = ("runs", *LEAKY_SPLITS)


@dataclass(eq=False)
class Plan:
    """The arrays hold all runs end to end."""

    split: str
    digest: str  # of the dataset that this was made for
    starts: Int[np.ndarray, " run_and_end"]
    run: Int[np.ndarray, " row"]
    labels: Int[np.ndarray, " row"]
    side: Int[np.ndarray, " row"]  # TRAIN, VALIDATION, TEST or UNUSED
    history: Bool[np.ndarray, " row"]
    groups: list[int]
    muted: list[int]
    findings: list[Finding]
    fingerprint: str
    scaled: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # series, mean and scale, once needed


_plans: WeakKeyDictionary[Dataset, Plan] = WeakKeyDictionary()


def plan_for(dataset: Dataset, split: str) -> Plan:
    """The plan lives as long as its dataset, unless somebody changes the dataset's arrays in place."""
    if split not in SPLITS:
        raise unknown_name("split", split, SPLITS)
    digest = _digest(dataset)
    plan = _plans.get(dataset)
    if plan is None or (plan.digest, plan.split) != (digest, split):
        plan = _plans[dataset] = _plan(dataset, split, digest)
    return plan


def _digest(dataset: Dataset) -> str:
    """Of the content alone: neither the path nor the names of the files count."""
    digest = hashlib.sha256(repr((dataset.sensors, dataset.classes, dataset.normal)).encode())
    for run in dataset.runs:
        digest.update(repr(run.values.shape).encode())
        for block in blocks(run.values) if run.values.ndim == 2 else ():
            digest.update(np.ascontiguousarray(block).data)
        digest.update(np.ascontiguousarray(run.labels, np.int32).data)
    return digest.hexdigest()


def _plan(dataset: Dataset, split: str, digest: str) -> Plan:
    check_runs(dataset)
    groups, stops, findings = audit(dataset)
    used = replace(
        dataset,
        runs=tuple(
            replace(run, values=run.values[:stop], labels=run.labels[:stop], times=run.times[:stop])
            for run, stop in zip(dataset.runs, stops, strict=True)
        ),
    )
    if split == "runs":
        sides = assign_rows(used, groups)
    else:
        sides = assign_time_blocks(used) if split == "time-blocks" else assign_shuffled(used)
        # The audit's promises about sides hold for the split by runs only.
        findings = [finding for finding in findings if not finding.kind.startswith(("leak", "shared"))]
        findings.append(Finding("leak", f"{LEAKY_SPLITS[split]} The scores say nothing about new data."))

    lengths = [len(run.labels) for run in dataset.runs]
    starts = np.cumsum([0, *lengths])
    side, history = np.full(starts[-1], UNUSED, np.int8), np.zeros(starts[-1], bool)
    for start, own, before in zip(starts, sides, history_lengths(dataset), strict=False):
        side[start : start + len(own)] = own
        history[start : start + before] = True

    if split == "shuffled-windows":  # its training rows are scattered, and the others are seen anyway
        training = [(i, 0, stop) for i, stop in enumerate(stops)]
    else:
        training = [(i, a, b) for i, own in enumerate(sides) for a, b in stretches(own) if own[a] == TRAIN]
    muted = muted_sensors(dataset, training, findings)
    fingerprint = hashlib.sha256(repr((digest, split, muted)).encode() + side.tobytes() + history.tobytes())
    return Plan(
        split=split,
        digest=digest,
        starts=starts,
        run=np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
        labels=np.concatenate([run.labels for run in dataset.runs]).astype(np.int32, copy=False),
        side=side,
        history=history,
        groups=groups,
        muted=muted,
        findings=findings,
        fingerprint=fingerprint.hexdigest(),
    )


def muted_sensors(
    dataset: Dataset, training: list[tuple[int, int, int]], findings: list[Finding]
) -> list[int]:
    """The sensors that would give the answer away. If all would, the data is a toy and is left as it is."""
    suspects, constant = find_suspects(dataset, training)
    muted = [s.sensor for s in suspects if s.muted and dataset.sensors[s.sensor] not in dataset.keep]
    if len(muted) + len(constant) == len(dataset.sensors):
        muted = []
    for sensor, kind, reason, _ in suspects:
        name = dataset.sensors[sensor]
        outcome = (
            f"Models do not see it; --keep {name!r} lets them" if sensor in muted else "Consider --ignore"
        )
        findings.append(Finding(kind, f"Sensor {name!r} {reason}. {outcome}."))
    if constant:
        names = some(map(dataset.sensor_title, constant))
        findings.append(
            Finding("constant", f"Constant in training, so nothing is learnt from them: {names}.")
        )
    return muted
