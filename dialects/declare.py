"""Op signatures, and their translation to IRDL."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mlir import ir
from mlir.dialects import irdl

from tilewright.dialects.attributes import AttributeKind

_SINGLE, _VARIADIC = "single", "variadic"


@dataclass(frozen=True)
class OpSignature:
    """What IRDL can check about an op. The rest is for its dialect's verifier."""

    name: str
    tensors: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    indices: bool = False
    attributes: Mapping[str, AttributeKind] = field(default_factory=dict)
    has_result: bool = True
    regions: tuple[str, ...] = ()


def load_dialect(
    namespace: str,
    signatures: Iterable[OpSignature],
    types: Mapping[str, AttributeKind] = {},
    open_types: bool = False,
) -> None:
    """Register ops, and types of one parameter, in the current context. Doing so twice aborts.

    With `open_types`, operands are for the dialect's verifier to check: IRDL refuses unranked tensors.
    """
    module = ir.Module.create()
    with ir.InsertionPoint(module.body), ir.InsertionPoint(irdl.dialect(namespace).body):
        for name, kind in types.items():
            with ir.InsertionPoint(irdl.type_(name).body):
                irdl.parameters([irdl.base(base_name=kind.irdl_base)], ["value"])
        for signature in signatures:
            with ir.InsertionPoint(irdl.operation_(signature.name).body):
                _declare(signature, open_types)
    irdl.load_dialects(module)


def _declare(signature: OpSignature, open_types: bool) -> None:
    # A constraint binds to one type per op, so each operand gets its own.
    operands = [
        (name, irdl.any() if open_types else irdl.base(base_name="!builtin.tensor"), _SINGLE)
        for name in signature.tensors
    ]
    operands += [(name, irdl.any(), _SINGLE) for name in signature.values]
    if signature.indices:
        operands.append(("indices", irdl.is_(ir.TypeAttr.get(ir.IndexType.get())), _VARIADIC))
    if operands:
        names, constraints, counts = zip(*operands, strict=True)
        irdl.operands_(constraints, names, _variadicities(counts))
    if signature.has_result:
        irdl.results_([irdl.any()], ["result"], _variadicities([_SINGLE]))
    if signature.attributes:
        constraints = tuple(irdl.base(base_name=kind.irdl_base) for kind in signature.attributes.values())
        irdl.attributes_(constraints, list(signature.attributes))
    if signature.regions:
        irdl.regions_([irdl.region([], number_of_blocks=1) for _ in signature.regions], signature.regions)


def _variadicities(counts: Iterable[str]) -> ir.Attribute:
    return ir.Attribute.parse(f"#irdl<variadicity_array[{', '.join(counts)}]>")
