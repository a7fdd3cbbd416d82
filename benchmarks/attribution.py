"""Race Integrated Gradients against Captum at the CTKAN paper's setting: one seed, 8 channels, 32 steps."""

from dataclasses import replace
from typing import Any

import click
import numpy as np

from benchmarks.race.setups import TUNED
from benchmarks.race.work import CLASSES, Contender, Setup, Work, cores, measure

CHANNELS, STEPS, PAPER_WINDOWS = 8, 32, 2000
HERE, ONE_THREAD = "benchmarks.attribution", (("threads", 1),)
SETUPS = {
    "jaxfault": Setup(f"{HERE}:ours"),
    "captum": Setup(f"{HERE}:theirs"),
    "captum-best": Setup(f"{HERE}:theirs", (*ONE_THREAD, ("points", 128)), True, TUNED),
    "torch-by-hand": Setup(f"{HERE}:theirs", (*ONE_THREAD, ("by_hand", True)), True, TUNED),
}


def _probe(work: Work) -> Any:
    import jax

    import jaxfault
    from jaxfault.explain.probe import Probe

    jaxfault.configure()
    network, series = jaxfault.get_model("ctkan").build(CLASSES), work.readings()[0]
    start = jax.jit(lambda key: network.init(key, series[None, : work.window], False))
    variables = jax.tree.map(lambda x: np.asarray(x)[None], start(jax.random.key(0)))
    return Probe(network, variables, series, work.window)


def _ends(work: Work) -> np.ndarray:
    return work.window * np.arange(1, work.batch + 1)


def _our_magnitudes(probe: Any, work: Work) -> np.ndarray:
    from jaxfault.explain.attribution import channel_magnitudes

    return channel_magnitudes(probe, _ends(work)[None], np.arange(CHANNELS)[None], STEPS)[0][0]


def _their_magnitudes(peer: Any, work: Work, points: int | None = None, by_hand: bool = False) -> np.ndarray:
    """The peer stops at the KAN's inputs, and its weights ask for no gradient. `points` go in one pass."""
    import torch
    from captum.attr import IntegratedGradients

    from benchmarks.race.in_torch import DEVICE

    peer.eval().requires_grad_(False).to(DEVICE)
    rows = _ends(work)[:, None] + np.arange(1 - work.window, 1)
    windows = torch.as_tensor(work.readings()[0][rows], device=DEVICE)

    def channels(x: torch.Tensor) -> torch.Tensor:
        return peer.head[0](peer.encoder(peer.cnn(x.mT).mT).mean(1))

    if by_hand:  # what Captum cannot do: one forward pass for all the channels
        parts = torch.zeros(CHANNELS, *windows.shape, device=DEVICE)
        for places in ((torch.arange(STEPS, device=DEVICE) + 0.5) / STEPS).split(8):
            x = (places[:, None, None, None] * windows).requires_grad_()
            for channel, total in enumerate(channels(x.flatten(0, 1)).sum(0)[:CHANNELS]):
                parts[channel] += torch.autograd.grad(total, x, retain_graph=True)[0].sum(0) * windows / STEPS
    else:
        attribute = IntegratedGradients(channels).attribute
        options = {"n_steps": STEPS, "internal_batch_size": points}
        parts = torch.stack([attribute(windows, target=channel, **options) for channel in range(CHANNELS)])
    return parts.sum(2).abs().mean(1).numpy(force=True)


def ours(work: Work) -> Contender:
    probe, whole = _probe(work), replace(work, batch=work.seeds * work.batch)
    return lambda batches: work.seeds * len([_our_magnitudes(probe, whole) for _ in range(batches)])


def theirs(work: Work, threads: int | None = None, **options: Any) -> Contender:
    import torch

    from benchmarks.peers.torch_models import CTKAN

    if threads:
        torch.set_num_threads(threads)
    peer = CTKAN(work.sensors, CLASSES)
    return lambda batches: len([_their_magnitudes(peer, work, **options) for _ in range(batches)])


def difference_from_captum() -> float:
    """With the same weights and windows. The two place their steps differently."""
    import jax

    from benchmarks.peers.torch_models import CTKAN
    from benchmarks.peers.torch_weights import copy_weights

    work = Work("ctkan", batch=8)
    probe, peer = _probe(work), CTKAN(work.sensors, CLASSES)
    copy_weights("ctkan", jax.tree.map(lambda x: x[0], probe.variables), peer)
    expected = _their_magnitudes(peer, work)
    return float(abs(_our_magnitudes(probe, work) - expected).sum() / expected.sum())


@click.command(help=__doc__)
@click.option("--against", "rivals", type=click.Choice(list(SETUPS)), multiple=True, help="By default, all.")
@click.option("--seconds", default=6.0, help="How long to time each contender, at the least.")
def main(rivals: tuple[str, ...], seconds: float) -> None:
    work = Work("ctkan", seeds=cores(), batch=16)  # a "seed" is here one core's part of the windows
    print(f"{cores()} cores, with {work.batch} windows for each. The time is the median of three.")
    print(f"{'':15}{'ms a window':>12}{'s, 2,000':>10}{'x jaxfault':>12}{'set-up s':>10}{'peak GB':>9}")
    times = {}
    for name in dict.fromkeys(("jaxfault", *(rivals or SETUPS))):
        [(milliseconds, setup, peak)] = measure([(SETUPS[name], work)], seconds)
        times[name] = each = milliseconds / work.batch
        whole, ratio = each * PAPER_WINDOWS / 1e3, each / times["jaxfault"]
        print(f"{name:15}{each:12.1f}{whole:10.0f}{ratio:12.2f}{setup:10.1f}{peak:9.2f}", flush=True)
    print(f"The attributions differ from Captum's by {difference_from_captum():.2%}.")


if __name__ == "__main__":
    main()
