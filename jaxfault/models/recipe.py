"""How a model is trained."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

# The ranges are checked whenever a setting is changed.
Count = Annotated[int, Meta(ge=1, le=10**9)]
CountOrOff = Annotated[int, Meta(ge=0, le=10**9)]
Size = Annotated[int, Meta(ge=1, le=16_384)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Weight = Annotated[float, Meta(ge=0, le=1e30)]
Share = Annotated[float, Meta(ge=0, lt=1)]

BY_DEVICE = ("auto", "mixed")  # the precisions that each device trains with in its own way


@dataclass(frozen=True)
class Recipe:
    """The defaults are the protocol of the CTKAN paper."""

    window: Size = 20
    front_end: Literal["none", "departures"] = "none"  # read departures from normal behaviour, not readings
    knee: Positive = 1.0  # the front end compresses departures beyond this many SDs
    batch_size: Size = 128
    epochs: Annotated[int, Meta(ge=1, le=100_000)] = 100
    steps: CountOrOff = 0  # train for this many steps, with the schedules of `epochs` rescaled to them
    checks: Size = 3  # how often a run of `steps` is validated; other runs are, after every epoch
    quick_steps: Count = 300
    hop: Count = 1  # rows from one window to the next, in training, evaluation and diagnosis
    stride: Count = 1  # evaluate every n-th of those windows

    train_runs: CountOrOff = 0  # train on only the first so many runs or events of each class
    rare_class: str = ""  # the class that `rare_share` thins, or "" for every fault
    rare_share: Annotated[float, Meta(gt=0, le=1)] = 1.0  # the share of its training windows that is kept

    learning_rate: Positive = 1e-3
    schedule: Literal["epoch-cosine", "cosine"] = "epoch-cosine"  # stepped each epoch, or each step
    warmup: Share = 0.0  # the share of the steps over which the learning rate rises
    optimizer: Literal["adam", "adamw"] = "adam"
    weight_decay: Weight = 1e-4
    clip_norm: Positive = 1.0
    precision: Literal["float32", "tensorfloat32", "bfloat16", "auto", "mixed"] = "float32"

    monitor: Literal["macro_f1", "loss"] = "macro_f1"  # the validation score that picks the weights kept
    patience: CountOrOff = 0  # stop a seed after this many validations without a gain

    class_weight_power: Weight = 0.0  # weigh a class's loss by its frequency to minus this power
    sampler_power: Weight = 0.0  # likewise for drawing its windows; 0 shuffles without replacement
    input_noise: Weight = 0.0  # in standard deviations of each sensor
    noise_until: Annotated[float, Meta(ge=0, le=1)] = 0.25  # the share of the steps that get the noise
    variance_penalty: Weight = 0.0  # on the disagreement of two dropout passes
    attention_penalty: Weight = 0.0  # on confidence times the attention given to uncertain sensors

    mc_passes: Annotated[int, Meta(ge=0, le=200)] = 0  # Monte Carlo dropout passes of the final predictions

    @property
    def spacing(self) -> int:
        """The rows from one evaluated window to the next."""
        return self.hop * self.stride

    @property
    def prediction_precision(self) -> str:
        """`auto` and `mixed` speed up training alone, so a trained model answers alike on every device."""
        return "float32" if self.precision in BY_DEVICE else self.precision
