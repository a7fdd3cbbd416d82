"""jaxfault's variables under the names and shapes of the PyTorch peers."""

from typing import Any

import numpy as np
import torch

from jaxfault.models.prior_table import PRIORS
from jaxfault.models.priors import LIMITS

Tree = dict[str, Any]


def _layer(ours: Tree) -> Tree:
    """A dense layer, convolution or norm. Reversing the axes turns either kernel into PyTorch's."""
    return {"weight": ours["kernel"].T if "kernel" in ours else ours["scale"], "bias": ours["bias"]}


def _cnn(params: Tree, stats: Tree) -> Tree:
    blocks: Tree = {}
    for block in (0, 1):
        ours, running = params[f"ResidualBlock_{block}"], stats[f"ResidualBlock_{block}"]
        blocks[str(block)] = theirs = {}
        for i in (0, 1):
            moments = running[f"BatchNorm_{i}"]
            theirs[f"conv{i + 1}"] = _layer(ours[f"Conv_{i}"])
            theirs[f"norm{i + 1}"] = _layer(ours[f"BatchNorm_{i}"])
            theirs[f"norm{i + 1}"] |= {"running_mean": moments["mean"], "running_var": moments["var"]}
        if "shortcut" in ours:
            theirs["shortcut"] = _layer(ours["shortcut"] | {"kernel": ours["shortcut"]["kernel"][None]})
    return blocks


def _encoder(ours: Tree) -> Tree:
    def layer(ours: Tree) -> Tree:
        packed = [_layer(ours["SelfAttention_0"][name]) for name in ("query", "key", "value")]
        attention = {f"in_proj_{name}": np.concatenate([part[name] for part in packed]) for name in packed[0]}
        return {
            "self_attn": attention | {"out_proj": _layer(ours["SelfAttention_0"]["out"])},
            **{f"linear{i + 1}": _layer(ours[f"Dense_{i}"]) for i in (0, 1)},
            **{f"norm{i + 1}": _layer(ours[f"LayerNorm_{i}"]) for i in (0, 1)},
        }

    layers = {str(i): layer(ours[f"EncoderLayer_{i}"]) for i in (0, 1)}
    return {"stack": {"layers": layers, "norm": _layer(ours["LayerNorm_0"])}}


def _kan(ours: Tree) -> Tree:
    return {
        "base": _layer(ours["base"]),
        "spline.weight": ours["spline"].T.reshape(ours["spline"].shape[2], -1),
    }


def _lstm(params: Tree) -> Tree:
    names = {
        "weight_ih": "input_kernel",
        "weight_hh": "state_kernel",
        "bias_ih": "input_bias",
        "bias_hh": "state_bias",
    }
    return {
        f"{theirs}_l{layer}{suffix}": params[f"BiLSTM_{layer}"][direction][ours].T
        for layer in (0, 1)
        for direction, suffix in (("forward", ""), ("backward", "_reverse"))
        for theirs, ours in names.items()
    }


def _attention(ours: Tree) -> Tree:
    strength = {"strength": ours["strength"]} if "strength" in ours else {}
    return {"hidden": _layer(ours["Dense_0"]), "query.weight": ours["query"].T} | strength


def _renamed(model: str, variables: Tree) -> Tree:
    params, stats = variables["params"], variables.get("batch_stats", {})
    match model:
        case "ctkan":
            head = {
                "0": _layer(params["LayerNorm_0"]),
                "1": _kan(params["KAN_0"]),
                "2": _kan(params["KAN_1"]),
            }
            return {
                "cnn": _cnn(params, stats),
                "encoder": _encoder(params["TransformerEncoder_0"]),
                "head": head,
            }
        case "cnn1d":
            return {
                "cnn": _cnn(params, stats),
                "head.0": _layer(params["Dense_0"]),
                "head.2": _layer(params["Dense_1"]),
            }
        case "bilstm":
            return {"lstm": _lstm(params), "head": _layer(params["Dense_0"])}
        case "transformer":
            ends = {"embed": _layer(params["Dense_0"]), "head": _layer(params["Dense_1"])}
            return ends | {"encoder": _encoder(params["TransformerEncoder_0"])}
        case "departure":
            head = {"head.1": _layer(params["Dense_1"]), "head.4": _layer(params["Dense_0"])}
            return variables["fitted"]["departures"] | {"mixing.weight": params["mixing"].T} | head
        case _:
            return {
                "priors": np.stack([variables["fitted"][name] for name in PRIORS]),
                "limits": np.stack([variables["fitted"][name] for name in LIMITS]),
                "lstm": _lstm(params),
                **{f"conv{i + 1}": _layer(params[f"Conv_{i}"]) for i in (0, 1)},
                **{name: _attention(params[name]) for name in ("sensor_attention", "time_attention")},
                **{name: _layer(params[name]) for name in ("diagnosis", "detection")},
            }


def copy_weights(model: str, variables: Tree, peer: torch.nn.Module) -> None:
    """Load one seed's variables into the peer, which must have no parameter left over."""

    def flat(tree: Tree, prefix: str = "") -> Tree:
        parts = (
            flat(v, f"{prefix}{k}.") if isinstance(v, dict) else {prefix + k: v} for k, v in tree.items()
        )
        return {name: value for part in parts for name, value in part.items()}

    weights = {
        name: torch.tensor(np.array(value)) for name, value in flat(_renamed(model, variables)).items()
    }
    peer.load_state_dict(dict(peer.named_buffers()) | weights)
