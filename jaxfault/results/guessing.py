"""Whether a folder's models have learnt anything."""

from collections.abc import Sequence

from jaxfault.results.folder import SweepFolder

# Skill is the mean recall of the classes, from 0 for any guess to 1.
NO_SKILL, LITTLE_SKILL = 0.1, 0.25


def guessing_note(folder: SweepFolder, models: Sequence[str] = ()) -> list[str]:
    """A warning if none of the `models`, by default all, does better on the test than one constant answer."""
    rows = folder.classes
    if rows.empty or (rows := rows[rows.model.isin(models or folder.models) & (rows.support > 0)]).empty:
        return []
    totals = (
        rows.assign(right=rows.recall * rows.support).groupby(["model", "label"])[["right", "support"]].sum()
    )
    notes = []
    for model, own in totals.groupby("model"):
        accuracy, guess = own.right.sum() / own.support.sum(), own.support.max() / own.support.sum()
        skill = ((own.right / own.support).sum() - 1) / max(len(own) - 1, 1)
        if len(own) < 2 or skill > (LITTLE_SKILL if accuracy <= guess else NO_SKILL):
            return []
        notes.append((accuracy, model, guess, own.support.idxmax()[1]))  # type: ignore[index]
    accuracy, best, guess, commonest = max(notes)
    return [
        f"{best}{', the best model,' * (len(notes) > 1)} is no better than guessing the commonest "
        "class. Its test "
        f"accuracy is {accuracy:.0%}, and always answering {commonest} gives {guess:.0%}. "
        "Check the labels and "
        "the window before you rely on it."
    ]
