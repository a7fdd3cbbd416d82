"""The models as a PyTorch user would write them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SPARSITY = 2e-3


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int = 128) -> None:
        super().__init__()
        self.conv1, self.norm1 = nn.Conv1d(inputs, width, 3, padding=1), nn.BatchNorm1d(width)
        self.conv2, self.norm2 = nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width)
        self.shortcut = nn.Identity() if inputs == width else nn.Conv1d(inputs, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm2(self.conv2(F.relu(self.norm1(self.conv1(x))))) + self.shortcut(x))


class Encoder(nn.Module):
    positions: Tensor

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        angles = torch.arange(1024.0)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        layer = nn.TransformerEncoderLayer(width, 8, 2 * width, dropout, "gelu", batch_first=True)
        self.stack = nn.TransformerEncoder(layer, 2, nn.LayerNorm(width), enable_nested_tensor=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.stack(x + self.positions[: x.shape[1]])


class KAN(nn.Module):
    knots: Tensor

    def __init__(self, inputs: int, outputs: int, grid: int = 5, span: float = 3.0) -> None:
        super().__init__()
        self.register_buffer("knots", torch.arange(-3, grid + 4) * (2 * span / grid) - span)
        self.base, self.spline = (
            nn.Linear(inputs, outputs),
            nn.Linear(inputs * (grid + 3), outputs, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        t, u = self.knots, x[..., None]
        basis = ((u >= t[:-1]) & (u < t[1:])).to(x.dtype)
        for k in range(1, 4):
            rising = (u - t[: -k - 1]) / (t[k:-1] - t[: -k - 1])
            falling = (t[k + 1 :] - u) / (t[k + 1 :] - t[1:-k])
            basis = rising * basis[..., :-1] + falling * basis[..., 1:]
        return self.base(F.silu(x)) + self.spline(basis.flatten(1))


class CTKAN(nn.Module):
    def __init__(self, sensors: int, classes: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.cnn, self.encoder = (
            nn.Sequential(ResidualBlock(sensors), ResidualBlock(128)),
            Encoder(128, dropout),
        )
        self.head = nn.Sequential(nn.LayerNorm(128), KAN(128, 64), KAN(64, classes))

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.encoder(self.cnn(windows.mT).mT).mean(1))


class CNN1D(nn.Module):
    def __init__(self, sensors: int, classes: int, width: int = 128) -> None:
        super().__init__()
        self.cnn = nn.Sequential(ResidualBlock(sensors, width), ResidualBlock(width, width))
        self.head = nn.Sequential(nn.Linear(width, 128), nn.ReLU(), nn.Linear(128, classes))

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.cnn(windows.mT).mean(2))


class BiLSTM(nn.Module):
    def __init__(self, sensors: int, classes: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(sensors, 64, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(256, classes)

    def forward(self, windows: Tensor) -> Tensor:
        _, (last_states, _) = self.lstm(windows)
        return self.head(last_states.transpose(0, 1).flatten(1))


class Transformer(nn.Module):
    def __init__(self, sensors: int, classes: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.embed, self.encoder, self.head = (
            nn.Linear(sensors, 64),
            Encoder(64, dropout),
            nn.Linear(64, classes),
        )

    def forward(self, windows: Tensor) -> Tensor:
        return self.head(self.encoder(self.embed(windows)).mean(1))


class PriorAttention(nn.Module):
    def __init__(self, inputs: int, priors: int = 0) -> None:
        super().__init__()
        self.hidden, self.query = nn.Linear(inputs, 64), nn.Linear(64, 1, bias=False)
        self.strength = nn.Parameter(torch.full((priors,), 0.5413)) if priors else None

    def forward(self, items: Tensor, priors: Tensor | None = None) -> Tensor:
        scores = self.query(self.hidden(items).tanh()).squeeze(-1)
        return (scores if self.strength is None else scores + priors @ F.softplus(self.strength)).softmax(1)


class SAUPGA(nn.Module):
    """It returns diagnosis logits, detection logits and the attention on uncertain sensors."""

    priors: Tensor  # centrality, reliability and uncertainty
    limits: Tensor  # the least and most change, and the lowest and highest reading

    def __init__(
        self, sensors: int, classes: int, dropout: float = 0.3, sensor_dropout: float = 0.05
    ) -> None:
        super().__init__()
        self.register_buffer("priors", torch.rand(3, sensors))
        self.register_buffer("limits", torch.tensor([[0.0], [9], [-9], [9]]).repeat(1, sensors))
        self.sensor_dropout, self.dropout = sensor_dropout, nn.Dropout(dropout)
        self.sensor_attention, self.time_attention = PriorAttention(4, 3), PriorAttention(128)
        self.conv1, self.conv2 = nn.Conv1d(sensors, 64, 3, padding=1), nn.Conv1d(64, 64, 3, padding=1)
        self.lstm = nn.LSTM(64, 64, 2, batch_first=True, bidirectional=True)
        self.diagnosis, self.detection = nn.Linear(128, classes), nn.Linear(128, 1)

    def forward(self, x: Tensor, passes: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        (centrality, reliability, uncertainty), (least, most, lowest, highest) = self.priors, self.limits
        kept = torch.rand_like(x[:, 0]) >= self.training * self.sensor_dropout * uncertainty
        x = x * kept[:, None]
        change, mean = x.diff(dim=1).abs().mean(1), x.mean(1)
        in_range = (x - (lowest + highest) / 2).abs().amax(1) <= highest - lowest
        trusted = kept & in_range & (change >= least / 2) & (change <= most * 2)
        sd = (x.var(1, correction=0) + 1e-8).sqrt()
        summary = torch.stack([mean, sd, x[:, -1] - mean, x[:, -1] - x[:, 0]], -1)
        priors = torch.stack(torch.broadcast_tensors(centrality, reliability * trusted, -uncertainty), -1)
        weights = self.sensor_attention(summary, priors)
        x = F.relu(self.conv2(F.relu(self.conv1((x * weights[:, None] * x.shape[2]).mT))))
        states, _ = self.lstm(x.mT)
        context = (states * self.time_attention(states)[..., None]).sum(1)
        context = self.dropout(context.expand(passes, -1, -1))
        return self.diagnosis(context), self.detection(context).squeeze(-1), weights @ uncertainty


def _arcsinh(x: Tensor) -> Tensor:
    """Several times as fast on a CPU as `torch.asinh`, which is not vectorised."""
    return (x.abs() + (x * x + 1).sqrt()).log().copysign(x)


class Departure(nn.Module):
    """Its front end predicts a row from up to three before it. It needs windows of nine rows or more."""

    def __init__(self, sensors: int, classes: int, dropout: float = 0.3, channels: int = 32) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(sensors))
        for known in range(4):
            self.register_buffer(f"after_{known}", torch.randn((known + 1) * sensors, sensors) / sensors)
        self.mixing = nn.Linear(sensors, channels, bias=False)
        self.head = nn.Sequential(
            nn.Dropout(dropout / 3),
            nn.Linear(13 * channels, 128),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(128, classes),
        )

    def later(self, x: Tensor) -> Tensor:
        """The departures of windows, from their fourth row on."""
        histories = (x - self.mean).flatten(1).unfold(1, 4 * x.shape[2], x.shape[2])
        return 30 * _arcsinh(histories @ self.after_3 / 30)

    def precomputed(self, series: Tensor) -> Tensor:
        return F.pad(self.later(series[None])[0], (0, 0, 3, 0))

    def forward(self, x: Tensor, later: Tensor | None = None) -> Tensor:
        """Given the `later` departures, it needs only the first three rows of each window."""
        head = x[:, :3] - self.mean
        first = [head[:, : known + 1].flatten(1) @ self.get_buffer(f"after_{known}") for known in range(3)]
        departures = [30 * _arcsinh(torch.stack(first, 1) / 30), self.later(x) if later is None else later]
        x = _arcsinh(self.mixing(torch.cat(departures, 1)))
        rows = x[:, 3:]
        means, squares = (torch.stack([y.mean(1), y[:, -8:].mean(1)], 2) for y in (rows, rows * rows))
        slow = torch.stack([part.mean(1) for part in rows.tensor_split(6, 1)], 2)
        variances = torch.cat([squares - means**2, slow.var(2, correction=0, keepdim=True)], 2)
        ends = torch.stack([x[:, 0], x[:, -1]], 2)
        statistics = [_arcsinh(4 * means), _arcsinh(2 * slow), ends, (variances + 1e-3).log()]
        return self.head(torch.cat(statistics, 2).flatten(1))


MODELS = {
    "ctkan": CTKAN,
    "cnn1d": CNN1D,
    "bilstm": BiLSTM,
    "transformer": Transformer,
    "sau-pga": SAUPGA,
    "departure": Departure,
}


def loss_of(network: nn.Module, windows: Tensor, labels: Tensor, class_weights: Tensor | None) -> Tensor:
    """The loss of the model's own recipe. Only SAU-PGA has `class_weights`."""
    if isinstance(network, Departure):
        return F.cross_entropy(network(windows), labels) + SPARSITY * network.mixing.weight.abs().sum()
    if class_weights is None:
        return F.cross_entropy(network(windows), labels)
    logits, detection, exposure = network(windows, 2)
    probabilities, labels = logits.softmax(-1), labels.repeat(2)
    return (
        F.cross_entropy(logits.flatten(0, 1), labels, class_weights)
        + F.binary_cross_entropy_with_logits(detection.flatten(), (labels != 0).float())
        + 0.1 * probabilities.var(0, correction=0).sum(-1).mean()
        + 0.1 * (probabilities.amax(-1) * exposure).mean()
    )


def optimizer_of(model: str, parameters: object, fused: bool | None = None) -> torch.optim.Optimizer:
    kind = torch.optim.AdamW if model in ("sau-pga", "departure") else torch.optim.Adam
    rate, decay = (3e-3, 0.1) if model == "departure" else (1e-3, 1e-4)
    recordable = bool(fused) and torch.cuda.is_available()  # in a CUDA graph
    return kind(parameters, rate, weight_decay=decay, fused=fused, capturable=recordable)
