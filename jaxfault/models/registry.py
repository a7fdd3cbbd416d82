"""The built-in models, by name."""

from dataclasses import replace
from typing import Any

from jaxfault.errors import unknown_name
from jaxfault.models import ctkan, sau_pga
from jaxfault.models.model import Model

_SAU_PGA = Model(
    "sau-pga",
    sau_pga.SAUPGA,
    sau_pga.RECIPE,
    description="Prior-guided sensor attention, CNN, BiLSTM and attention over time",
)
_BASELINE_RECIPE = replace(sau_pga.RECIPE, variance_penalty=0.0, attention_penalty=0.0, mc_passes=0)


def _variant(name: str, change: str, **settings: Any) -> Model:
    return replace(
        _SAU_PGA.with_settings(**settings), name=f"sau-pga-{name}", description=f"sau-pga {change}"
    )


MODELS = {
    model.name: model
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
    )
}


def get_model(name: str) -> Model:
    """A built-in model, by its name in any letter case."""
    try:
        return MODELS[name.strip().lower()]
    except KeyError:
        raise unknown_name("model", name, MODELS) from None


def list_models() -> list[dict[str, Any]]:
    """The name, description and parameter count (at 50 sensors and 21 classes) of each built-in model."""
    return [
        {"name": model.name, "description": model.description, "params": model.count_params(50, 21)}
        for model in MODELS.values()
    ]
