"""Builds with a fault put into the compiler, to show that the fuzzer finds it."""

from unittest import mock

from mlir.dialects import vector

from fuzz.builds import Build
from tilewright.backend import cache
from tilewright.dialects.graph.elementwise import subtract
from tilewright.passes.graph import simplify
from tilewright.passes.kernel.widen import Widener


class _Planted(Build):
    def run(self, case):
        # The cache's key knows nothing of the fault.
        with mock.patch.multiple(cache, load=lambda _: None, store=mock.DEFAULT), self.fault():
            return super().run(case)


class ReadsPastTails(_Planted):
    """A tail loads a whole vector. The extra lanes are dropped, so every number is still right."""

    def fault(self):
        return mock.patch.object(Widener, "_is_in_bounds", return_value=True)


class WritesPastTails(_Planted):
    def fault(self):
        def unmasked(buffer, indices, _mask, lanes):
            return vector.store(lanes, buffer, indices)

        return mock.patch.object(vector, "maskedstore", unmasked)


class DropsNegation(_Planted):
    """It takes 0 - x for x."""

    def fault(self):
        def rule(op, _):
            return op.operands[1] if simplify._is_neutral(op.operands[0], subtract) else None

        return mock.patch.object(simplify, "RULES", [*simplify.RULES, ([subtract], rule)])
