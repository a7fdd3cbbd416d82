import jax
import jax.numpy as jnp
import numpy as np

from jaxfault.training.hoisting import map_in_turn


def test_mapping_in_turn_gives_vmaps_values_and_does_shared_work_outside_the_loop():
    weights, items = np.arange(6.0).reshape(2, 3), np.arange(4.0)

    def mapped(how, weights):
        def function(item):
            shared = jnp.sin(weights) + np.ones((2, 3))
            return {"own": jnp.cos(shared * item), "shared": shared, "item": item, "none": None}

        return how(function, items)

    expected = mapped(lambda function, items: jax.vmap(function)(items), weights)
    traced = jax.jit(lambda weights: mapped(map_in_turn, weights))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), traced(weights), expected)
    outside = {equation.primitive.name for equation in traced.trace(weights).jaxpr.eqns}
    assert outside & {"sin", "cos"} == {"sin"}
