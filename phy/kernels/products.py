"""Complex products in our kernels are NumPy's: (ac - bd) + j(ad + bc).

Numba's own is a call that also looks for infinities, and stops a loop from being vectorised.
Other code that Numba compiles in this process is left alone.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.rewrites import Rewrite, register_rewrite
from numba.extending import intrinsic

functions: set[Any] = set()  # those of our kernels


@intrinsic
def _product(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (a, b), (c, d) = (cgutils.unpack_tuple(builder, value, 2) for value in values)
        real = builder.fsub(builder.fmul(a, c), builder.fmul(b, d))
        imaginary = builder.fadd(builder.fmul(a, d), builder.fmul(b, c))
        return cgutils.make_anonymous_struct(builder, [real, imaginary])

    return left(left, left), generate


@register_rewrite("after-inference")
class _PlainProducts(Rewrite):
    def match(self, program: Any, block: Any, _: Any, signatures: Any) -> bool:
        self.block, is_ours = block, program.func_id.func in functions
        self.products = [
            expression
            for expression in (block.find_exprs() if is_ours else ())
            if expression.op in ("binop", "inplace_binop")
            and expression.fn in (operator.mul, operator.imul)
            and isinstance(signatures[expression].return_type, types.Complex)
        ]
        return bool(self.products)

    def apply(self) -> Any:
        for expression in self.products:
            expression.fn = expression.immutable_fn = _product
        return self.block
