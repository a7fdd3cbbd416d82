"""An accelerator's fast matrix products on a CPU: inputs rounded to fewer bits, and sums in float32."""

import jax
from jax.extend.core import primitives
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

MANTISSA_BITS = {"float32": 23, "tensorfloat32": 10, "bfloat16": 7}  # all three have eight exponent bits


def round_fast_products(precision: str) -> None:
    """From now on, products that ask for `tensorfloat32` round their inputs to `precision`, backward too.

    JAX cannot take a lowering rule back, so call this in a process of its own.
    """

    def lower(context, left, right, *, dimension_numbers, **options):
        (result,) = context.avals_out
        element = mlir.dtype_to_ir_type(result.dtype)
        inputs = [
            stablehlo.convert(mlir.ir.RankedTensorType.get(x.type.shape, element), x) for x in (left, right)
        ]
        if options["precision"] == (jax.lax.Precision.HIGH,) * 2:
            inputs = [stablehlo.reduce_precision(x, 8, MANTISSA_BITS[precision]) for x in inputs]
        (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
        axes = stablehlo.DotDimensionNumbers.get(
            lhs_batching_dimensions=list(left_batch),
            rhs_batching_dimensions=list(right_batch),
            lhs_contracting_dimensions=list(left_summed),
            rhs_contracting_dimensions=list(right_summed),
        )
        return [stablehlo.dot_general(mlir.ir.RankedTensorType.get(result.shape, element), *inputs, axes)]

    mlir.register_lowering(primitives.dot_general_p, lower, platform="cpu")
