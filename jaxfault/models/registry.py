"""The built-in models, by name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jaxfault.errors import InputError, unknown_name
from jaxfault.models import baselines, classic, ctkan, departure, sau_pga
from jaxfault.models.auto.blend import Auto
from jaxfault.models.model import USUAL_SPACE, Model
from jaxfault.models.own import model_from_file, names_a_file

_ADAMW = {"learning_rate": "1e-4..1e-2", "weight_decay": "1e-4..0.3", "dropout": "0..0.5"}
DEFAULT_SPACES: dict[type, dict[str, Any]] = {
    ctkan.CTKAN: USUAL_SPACE | {"dropout": "0..0.3", "width": [32, 64, 128]},
    ctkan.CNNTransformerMLP: USUAL_SPACE | {"dropout": "0..0.3", "width": [32, 64, 128]},
    ctkan.Transformer: USUAL_SPACE | {"dropout": "0..0.3", "width": [32, 64, 128]},
    ctkan.CNNKAN: USUAL_SPACE | {"width": [32, 64, 128]},
    ctkan.CNN1D: USUAL_SPACE | {"width": [32, 64, 128]},
    ctkan.StackedBiLSTM: USUAL_SPACE | {"hidden": [32, 64, 128]},
    sau_pga.SAUPGA: _ADAMW | {"hidden": [32, 64, 128]},
    sau_pga.CNNLSTM: _ADAMW | {"hidden": [32, 64, 128]},
    sau_pga.MLP: _ADAMW | {"hidden": [64, 128, 256]},
    departure.DepartureNet: {
        "learning_rate": "3e-4..3e-2",
        "weight_decay": "1e-3..1",
        "dropout": "0..0.6",
        "sparsity": "1e-5..3e-2",
        "channels": [16, 32, 64],
    },
    classic.RandomForest: {"trees": [100, 300], "leaf_windows": "1..100"},
    classic.BoostedTrees: {"step_size": "0.02..0.3", "leaves": "4..64", "rounds": [50, 100, 200]},
    classic.QDA: {"shrinkage": "1e-6..1"},
    classic.MiniRocket: {"width": [2500, 5000, 10_000]},
    baselines.TCN: USUAL_SPACE | {"dropout": "0..0.3", "width": [32, 64, 128]},
    baselines.InceptionTime: USUAL_SPACE | {"width": [8, 16, 32]},
    baselines.GraphNetwork: USUAL_SPACE | {"dropout": "0..0.5", "width": [32, 64, 128]},
}
DEFAULT_SPACES[Auto] = DEFAULT_SPACES[departure.DepartureNet]

_SAU_PGA = Model(
    "sau-pga",
    sau_pga.SAUPGA,
    sau_pga.RECIPE,
    description="Prior-guided sensor attention, CNN, BiLSTM and attention over time",
    origin="sau-pga",
    space=DEFAULT_SPACES[sau_pga.SAUPGA],
)
_BASELINE_RECIPE = replace(sau_pga.RECIPE, variance_penalty=0.0, attention_penalty=0.0, mc_passes=0)


def _variant(name: str, change: str, **settings: Any) -> Model:
    return replace(
        _SAU_PGA.with_settings(**settings), name=f"sau-pga-{name}", description=f"sau-pga {change}"
    )


MODELS = {
    model.name: replace(model, origin=model.name, space=DEFAULT_SPACES[model.network])
    for model in (
        Model("ctkan", ctkan.CTKAN, description="Residual CNN, Transformer encoder and KAN head"),
        Model("cnn1d", ctkan.CNN1D, description="Residual CNN and MLP head"),
        Model("bilstm", ctkan.StackedBiLSTM, description="Two bidirectional LSTM layers"),
        Model("transformer", ctkan.Transformer, description="Two Transformer layers of width 64"),
        Model("cnn-kan", ctkan.CNNKAN, description="ctkan without its Transformer"),
        Model("cnn-transformer-mlp", ctkan.CNNTransformerMLP, description="ctkan with an MLP head"),
        Model(
            "cnn-transformer-mlp-matched",
            ctkan.CNNTransformerMLP,
            options={"hidden": 576},
            description="ctkan with an MLP head as large as its KAN head",
        ),
        _SAU_PGA,
        replace(
            _variant(
                "no-sa",
                "as trained, evaluated without its reliability and uncertainty terms",
                self_aware=False,
            ),
            weights_from=_SAU_PGA,
        ),
        _variant(
            "no-sa-retrained",
            "trained without its reliability and uncertainty terms",
            self_aware=False,
            sensor_dropout=0.0,
            attention_penalty=0.0,
        ),
        _variant("no-attention", "without either attention", attention=False),
        _variant("no-conv", "without convolutions", convolutions=False),
        _variant("feedforward", "with feed-forward layers for its BiLSTM", sequence="feedforward"),
        _variant("lstm", "with a one-directional LSTM", sequence="lstm"),
        _variant("cnn-only", "cut down to its convolutions", attention=False, sequence="none"),
        _variant("bilstm-only", "cut down to its BiLSTM", attention=False, convolutions=False),
        Model("mlp", sau_pga.MLP, _BASELINE_RECIPE, description="Two dense layers on the flattened window"),
        Model("cnn-lstm", sau_pga.CNNLSTM, _BASELINE_RECIPE, description="Two convolutions and an LSTM"),
        Model(
            "departure",
            departure.DepartureNet,
            departure.RECIPE,
            description="Statistics of departures from normal behaviour",
        ),
        Model(
            "auto",
            Auto,
            replace(
                departure.RECIPE,
                steps=3500,
                checks=7,
                patience=3,
                class_weight_power=0.5,
                precision="float32",
            ),
            description="departure, blended with two experts on spectral and shape features (recommended)",
        ),
        Model("tcn", baselines.TCN, description="Temporal convolutional network (Bai et al., 2018)"),
        Model(
            "inception-time", baselines.InceptionTime, description="InceptionTime (Ismail Fawaz et al., 2020)"
        ),
        Model(
            "gnn",
            baselines.GraphNetwork,
            description="Graph network over the sensors (Kovalenko et al., 2022)",
        ),
        Model(
            "minirocket", classic.MiniRocket, description="MiniRocket with a ridge (Dempster et al., 2021)"
        ),
        Model("random-forest", classic.RandomForest, description="scikit-learn's random forest"),
        Model("boosted-trees", classic.BoostedTrees, description="scikit-learn's gradient-boosted trees"),
        Model("qda", classic.QDA, description="scikit-learn's quadratic discriminant analysis"),
    )
}


def get_model(name: str) -> Model:
    """A built-in model, by its name in any letter case, or a user's, as `my_file.py:MyNet`."""
    if names_a_file(name := name.strip()):
        return model_from_file(name)
    try:
        return MODELS[name.lower()]
    except KeyError:
        raise unknown_name("model", name, MODELS) from None


def restore_model(name: str, identity: Mapping[str, Any], own: Model | None = None) -> Model:
    """The model whose `identity` was stored. No code is stored, so a user's network comes from `own`."""
    network, kind = identity["network"], identity["network_kind"]
    if kind == "imported":
        raise InputError(f"{name} was trained elsewhere, so only its predictions were kept. Choose another.")
    if kind != "own" and "code" not in identity:
        own = next((model for model in MODELS.values() if model.network.__name__ == network), None)
        if own is None:
            raise InputError(
                f"{name} needs the network {network}, which this version lacks. Upgrade jaxfault."
            )
    if own is None or own.network.__name__ != network:
        raise InputError(f"{name} is your own network. Give its code again, as --model my_file.py:{network}.")
    settings = {key: value for key, value in identity.items() if key in own.settings}
    return replace(own, name=name, weights_from=None).with_settings(**settings)


def list_models() -> list[dict[str, Any]]:
    """The name, description and parameter count (at 50 sensors and 21 classes) of each built-in model."""
    return [
        {"name": model.name, "description": model.description, "params": model.count_params(50, 21)}
        for model in MODELS.values()
    ]
