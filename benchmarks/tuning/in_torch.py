"""The search that a jaxfault folder records, run again by Optuna over PyTorch with a process on each core."""

import json
import math
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import torch
import torch.nn.functional as F
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from torch import Tensor, nn

from benchmarks.peers.torch_models import CNN1D, Departure
from benchmarks.race.work import cores
from jaxfault.stats import class_scores, confusion_matrix

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
optuna.logging.set_verbosity(optuna.logging.WARNING)


def prepare(folder: Path, trials: int) -> dict[str, Any]:
    """The split, the front end's constants and Optuna's parts, as jaxfault makes them."""
    from jaxfault import Study, SweepFolder
    from jaxfault.experiment.data import reload_windows
    from jaxfault.experiment.tuning import search as searching
    from jaxfault.experiment.tuning.space import plan_searches
    from jaxfault.models import get_model
    from jaxfault.models.normal_behaviour import fit_normal_behaviour
    from jaxfault.training.fitting import normal_windows

    sweep = SweepFolder(folder)
    ((name, settings),) = sweep.stored_manifest["models"].items()
    windows, search = (
        reload_windows(sweep, name),
        plan_searches(Study(trials=trials), [get_model(name)])[name],
    )
    ends = {
        side: windows.strided(getattr(windows, side), settings["stride"]) for side in ("validation", "test")
    }
    return {
        "settings": settings,
        "seeds": sweep.seeds(name),
        "arrays": {"series": windows.series, "labels": windows.labels, "train": windows.train, **ends},
        "classes": len(windows.dataset.classes),
        "constants": fit_normal_behaviour(normal_windows(windows)) if name == "departure" else {},
        "space": searching.distributions(search),
        "first": searching.first_points(search, settings),
        "samplers": [searching.sampler(seed) for seed in range(cores())],
        "pruner": searching.pruner(settings["checks"]),
    }


@cache
def _compiled(function: Any) -> Any:
    return torch.compile(function, dynamic=False)


def _loss(network: nn.Module, inputs: tuple[Tensor, ...], labels: Tensor, sparsity: Tensor) -> Tensor:
    loss = F.cross_entropy(network(*inputs), labels)
    return loss + sparsity * network.mixing.weight.abs().sum() if isinstance(network, Departure) else loss


class Worker:
    def __init__(self, job: dict[str, Any], compiled: bool) -> None:
        torch.set_num_threads(1)
        self.job, self.loss = job, _compiled(_loss) if compiled else _loss
        self.data = {name: torch.as_tensor(x, device=DEVICE) for name, x in job["arrays"].items()}
        self.data |= {name: x.long() for name, x in self.data.items() if name != "series"}
        self.later = (
            self.network(job["settings"]).precomputed(self.data["series"]) if job["constants"] else None
        )

    def network(self, own: dict[str, Any]) -> nn.Module:
        sizes = self.data["series"].shape[1], self.job["classes"]
        if not self.job["constants"]:
            return CNN1D(*sizes, own["width"]).to(DEVICE)
        network = Departure(*sizes, own["dropout"], own["channels"])
        network.load_state_dict(
            {k: torch.as_tensor(x) for k, x in self.job["constants"].items()}, strict=False
        )
        return network.to(DEVICE)

    def inputs(self, ends: Tensor) -> tuple[Tensor, ...]:
        rows = ends[:, None] + torch.arange(1 - self.job["settings"]["window"], 1, device=DEVICE)
        if self.later is None:
            return (F.embedding(rows, self.data["series"]),)
        return F.embedding(rows[:, :3], self.data["series"]), F.embedding(rows[:, 3:], self.later)

    @torch.inference_mode()
    def score(self, network: nn.Module, side: str) -> float:
        network.eval()
        found = torch.cat([network(*self.inputs(ends)).argmax(1) for ends in self.data[side].split(256)])
        network.train()
        labels = self.data["labels"][self.data[side]]
        return class_scores(confusion_matrix(labels.cpu().numpy(), found.cpu().numpy())).macro_f1

    def checks(self, chosen: dict[str, Any], seed: int) -> Iterator[tuple[nn.Module, float]]:
        """Train, and give the network with its validation macro-F1 at each check."""
        torch.manual_seed(seed)
        own, train = self.job["settings"] | chosen, self.data["train"]
        network, steps, size = self.network(own), own["steps"], own["batch_size"]
        kind = torch.optim.AdamW if own["optimizer"] == "adamw" else torch.optim.Adam
        parameters, sparsity = list(network.parameters()), torch.tensor(own.get("sparsity", 0.0))
        optimizer = kind(parameters, own["learning_rate"], weight_decay=own["weight_decay"], fused=True)
        shuffles = (train[torch.randperm(len(train))][: len(train) // size * size] for _ in count())
        batches, warmup = (
            (ends for order in shuffles for ends in order.split(size)),
            int(own["warmup"] * steps),
        )
        for step, ends in zip(range(steps), batches, strict=False):
            falling = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
            optimizer.param_groups[0]["lr"] = own["learning_rate"] * min((step + 1) / (warmup + 1), falling)
            optimizer.zero_grad()
            self.loss(network, self.inputs(ends), self.data["labels"][ends], sparsity).backward()
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            optimizer.step()
            if (step + 1) % (steps // own["checks"]) == 0:
                yield network, self.score(network, "validation")

    def search(self, number: int, journal: str, trials: int) -> None:
        parts = {"sampler": self.job["samplers"][number], "pruner": self.job["pruner"]}
        study = optuna.load_study(
            study_name="race", storage=JournalStorage(JournalFileBackend(journal)), **parts
        )
        while len(study.get_trials(deepcopy=False)) < trials:
            trial, best = study.ask(self.job["space"]), 0.0
            for check, (_, score) in enumerate(self.checks(trial.params, 0), 1):
                trial.report(best := max(best, score), check)
                if check < self.job["settings"]["checks"] and trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    break
            else:
                study.tell(trial, best)

    def test(self, chosen: dict[str, Any], seed: int) -> float:
        best = -1.0
        for network, score in self.checks(chosen, seed):
            if score > best:
                best, kept = score, {name: x.clone() for name, x in network.state_dict().items()}
        network.load_state_dict(kept)
        return self.score(network, "test")


def _start(*arguments: Any) -> None:
    global worker
    worker = Worker(*arguments)


def _call(method: str, *arguments: Any) -> Any:
    return getattr(worker, method)(*arguments)


def main(folder: Path, trials: int, compiled: bool) -> None:
    job, journal = prepare(folder, trials), f"{folder}.journal"
    storage, processes = JournalStorage(JournalFileBackend(journal)), cores()
    study = optuna.create_study(study_name="race", storage=storage, direction="maximize")
    study.enqueue_trial(*job["first"])
    with ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), _start, (job, compiled)
    ) as pool:
        for own in [pool.submit(_call, "search", number, journal, trials) for number in range(processes)]:
            own.result()
        tests = [pool.submit(_call, "test", study.best_params, seed) for seed in job["seeds"]]
    checks = sum(len(trial.intermediate_values) for trial in study.trials)
    steps = checks * job["settings"]["steps"] // job["settings"]["checks"]
    print(
        json.dumps(
            {"steps": steps, "validation": study.best_value, "test": np.mean([x.result() for x in tests])}
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), bool(int(sys.argv[3])))
