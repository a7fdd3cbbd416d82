"""The contenders in PyTorch. Data stays on the device and nothing waits for it needlessly."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.peers.torch_models import MODELS, SAUPGA, SPARSITY, loss_of, optimizer_of
from benchmarks.race.work import CLASSES, MC_PASSES, ROWS, Contender, Work

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _batches(work: Work, *lead: int) -> Callable[[], tuple[Tensor, Tensor]]:
    series, labels = (torch.as_tensor(x, device=DEVICE) for x in work.readings())
    back = torch.arange(1 - work.window, 1, device=DEVICE)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = work.precision != "float32"

    def draw() -> tuple[Tensor, Tensor]:
        ends = torch.randint(work.window, ROWS, (*lead, work.batch), device=DEVICE)
        windows = series[ends[..., None] + back]
        noisy = work.model == "sau-pga" and work.task == "train"
        return windows + 0.02 * torch.randn_like(windows) if noisy else windows, labels[ends]

    return draw


def _autocast(work: Work) -> torch.autocast:
    """A CUDA graph cannot record the cache of lowered weights."""
    return torch.autocast(DEVICE, torch.bfloat16, work.precision == "bfloat16", cache_enabled=False)


def _repeated(step: Callable[[], object], seeds: int = 1) -> Contender:
    def run(batches: int) -> int:
        for _ in range(batches):
            step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return batches * seeds

    return run


def _replayed(steps: list[Callable[[], object]]) -> Callable[[], None]:
    """Each whole step as a CUDA graph on a stream of its own, so that the GPU overlaps them."""
    # A graph does not own the weights that it reads, so its step is kept with it.
    recordings = [(step, torch.cuda.CUDAGraph(), torch.cuda.Stream()) for step in steps]
    torch.cuda.synchronize()
    for step, graph, stream in recordings:
        with torch.cuda.stream(stream):
            for _ in range(3):  # whatever is made on first use must exist before the recording
                step()
        with torch.cuda.graph(graph, stream=stream):
            step()

    def replay() -> None:
        for _, graph, stream in recordings:
            with torch.cuda.stream(stream):
                graph.replay()

    return replay


def _whole_passes(network: nn.Module, windows: Tensor) -> Tensor:
    """Monte Carlo dropout as it is usually written."""
    outputs = [network(windows) for _ in range(MC_PASSES)]
    return torch.stack([output[0][0] for output in outputs] if isinstance(network, SAUPGA) else outputs)


def _shared_passes(network: nn.Module, windows: Tensor) -> Tensor:
    """The same, with the layers before the first dropout computed once."""
    if isinstance(network, SAUPGA):
        return network(windows, MC_PASSES)[0]
    features = network.cnn(windows.mT).mT
    return torch.stack([network.head(network.encoder(features).mean(1)) for _ in range(MC_PASSES)])


def _one_seed(work: Work, tuned: bool, compiled: bool) -> Callable[[], object]:
    network, draw = MODELS[work.model](work.sensors, CLASSES).to(DEVICE), _batches(work)
    optimizer = optimizer_of(work.model, network.parameters(), fused=tuned or None)
    class_weights = torch.ones(CLASSES, device=DEVICE) if work.model == "sau-pga" else None
    passes = _shared_passes if tuned else _whole_passes
    function = {"train": loss_of, "predict": lambda network, x: network(x), "mc": passes}[work.task]
    if compiled:
        torch.backends.mha.set_fastpath_enabled(False)  # the compiler fails on that kernel's strides
        function = torch.compile(function)

    def train() -> None:
        optimizer.zero_grad()
        with _autocast(work):
            loss = function(network, *draw(), class_weights)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()

    @torch.inference_mode()
    def predict() -> object:
        with _autocast(work):
            logits = function(network, draw()[0])
        return torch.var_mean(logits.softmax(-1), 0) if work.task == "mc" else logits

    if work.task != "train":
        network.eval()
    if work.task == "mc":
        (network.dropout if isinstance(network, SAUPGA) else network.encoder).train()
    return train if work.task == "train" else predict


def loop(work: Work, tuned: bool = False, compiled: bool = False, threads: int | None = None) -> Contender:
    """The usual loop. It takes seeds one after another, so one seed's rate is the rate of all."""
    if threads:
        torch.set_num_threads(threads)
    return _repeated(_one_seed(work, tuned, compiled))


def graphs(work: Work, compiled: bool = False) -> Contender:
    """All seeds at once on a GPU, with no Python in a step."""
    torch.backends.cudnn.benchmark = True
    return _repeated(_replayed([_one_seed(work, True, compiled) for _ in range(work.seeds)]), work.seeds)


def ensemble(work: Work) -> Contender:
    """All seeds under `torch.func.vmap`, which has no rule for `nn.LSTM`."""
    networks = [MODELS[work.model](work.sensors, CLASSES).to(DEVICE) for _ in range(work.seeds)]
    params, buffers = torch.func.stack_module_state(networks)
    template, draw = copy.deepcopy(networks[0]).to("meta"), _batches(work, work.seeds)
    optimizer = optimizer_of(work.model, params.values(), fused=True)

    def one_loss(params: dict, buffers: dict, windows: Tensor, labels: Tensor) -> Tensor:
        logits = torch.func.functional_call(template, (params, buffers), windows)
        sparsity = SPARSITY * params["mixing.weight"].abs().sum() if work.model == "departure" else 0
        return nn.functional.cross_entropy(logits, labels) + sparsity

    def train() -> None:
        optimizer.zero_grad()
        # Under `vmap`, the GPU's fused attention fails in its backward pass.
        with sdpa_kernel(SDPBackend.MATH), _autocast(work):
            losses = torch.vmap(one_loss, randomness="different")(params, buffers, *draw())
        losses.sum().backward()
        gradients = [param.grad for param in params.values()]
        norms = torch.stack([gradient.flatten(1).norm(dim=1) for gradient in gradients]).norm(dim=0)
        for gradient in gradients:
            gradient.view(work.seeds, -1).div_(norms.clamp(min=1)[:, None])
        optimizer.step()

    return _repeated(_replayed([train]) if DEVICE == "cuda" else train, work.seeds)
