"""Doing once the work that depends on the weights alone.

Layers transpose their kernels, and transform them for Winograd's convolution. A batch hides that cost, but
for a single window it is a third of the time.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

# Calls that are looked into, with the parameter that holds their body. Any other is taken whole.
BODIES = {"jit": "jaxpr", "custom_vjp_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}


class Needs(IntEnum):
    NOTHING = 0
    WEIGHTS = 1
    WINDOW = 2


class Value(NamedTuple):
    needs: Needs
    array: Any = None  # in the stage that does not compute it


def in_two_stages(
    function: Callable[[Any, Any], Any], weights: Any, window: Any
) -> tuple[Callable, Callable]:
    """`prepare` and `finish`, such that `finish(prepare(weights), window)` is `function(weights, window)`."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(weights, window)

    def prepare(weights: Any) -> list[Any]:
        prepared: list[Any] = []

        def hand_over(values: Sequence[Value]) -> list[Any]:
            prepared.extend(value.array for value in values if value.needs == Needs.WEIGHTS)
            return []

        inputs = [*(Value(Needs.WEIGHTS, x) for x in jax.tree.leaves(weights)), Value(Needs.WINDOW)]
        hand_over(_run(traced, inputs, Needs.WINDOW, hand_over))
        return prepared

    def finish(prepared: list[Any], window: Any) -> Any:
        remaining = iter(prepared)

        def take_over(values: Sequence[Value]) -> list[Any]:
            return [next(remaining) if value.needs == Needs.WEIGHTS else value.array for value in values]

        inputs = [*[Value(Needs.WEIGHTS)] * (len(traced.in_avals) - 1), Value(Needs.WINDOW, window)]
        outputs = take_over(_run(traced, inputs, Needs.WEIGHTS, take_over))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return prepare, finish


def _run(
    traced: ClosedJaxpr,
    inputs: Sequence[Value],
    skipped: Needs,
    cross: Callable[[Sequence[Value]], list[Any]],
) -> list[Value]:
    """Evaluate all but the `skipped` stage. `cross` sees the inputs of each step that needs the window."""
    whole = traced.jaxpr
    known = dict(zip(whole.invars, inputs, strict=True))
    known |= {name: Value(Needs.NOTHING, x) for name, x in zip(whole.constvars, traced.consts, strict=True)}
    blank = whole.debug_info.with_unknown_names()
    for step in whole.eqns:
        if body := BODIES.get(step.primitive.name):
            results = _run(step.params[body], _read(known, step.invars), skipped, cross)
        else:
            names = list(dict.fromkeys(x for x in step.invars if not isinstance(x, Literal)))
            values = _read(known, names)
            needs = max((value.needs for value in values), default=Needs.NOTHING)
            arrays = cross(values) if needs == Needs.WINDOW else [value.array for value in values]
            results = [Value(needs)] * len(step.outvars)
            if needs != skipped:
                alone = whole.replace(
                    constvars=[], invars=names, eqns=[step], outvars=step.outvars, debug_info=blank
                )
                results = [Value(needs, x) for x in jaxpr_as_fun(ClosedJaxpr(alone, []))(*arrays)]
        known.update(zip(step.outvars, results, strict=True))
    return _read(known, whole.outvars)


def _read(known: dict[Any, Value], names: Sequence[Any]) -> list[Value]:
    return [Value(Needs.NOTHING, x.val) if isinstance(x, Literal) else known[x] for x in names]
