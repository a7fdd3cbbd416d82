"""Taking out of a loop whatever its turns have in common, which XLA's CPU compiler does not do."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun
from jaxtyping import Array


def map_in_turn(function: Callable[[Array], Any], items: Array) -> Any:
    """`jax.lax.map`, but as under `vmap`, work that does not depend on the item is done once."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(items[0])
    whole = traced.jaxpr
    varying, once, each = set(whole.invars), [], []
    for equation in whole.eqns:
        if any(isinstance(x, Var) and x in varying for x in equation.invars):
            varying.update(equation.outvars)
            each.append(equation)
        else:
            once.append(equation)
    read = chain(*(equation.invars for equation in each), whole.outvars)
    shared = list(dict.fromkeys(x for x in read if isinstance(x, Var) and x not in varying))

    def part(inputs: list, equations: list, outputs: list) -> Callable[..., Any]:
        names = whole.debug_info.with_unknown_names()
        piece = whole.replace(constvars=[], invars=inputs, eqns=equations, outvars=outputs, debug_info=names)
        return jaxpr_as_fun(ClosedJaxpr(piece, []))

    values = part(whole.constvars, once, shared)(*traced.consts)
    turn = part([*shared, *whole.invars], each, whole.outvars)
    return jax.tree.unflatten(
        jax.tree.structure(shapes), jax.lax.map(lambda item: turn(*values, item), items)
    )
