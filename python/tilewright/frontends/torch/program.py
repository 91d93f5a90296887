"""The inputs and outputs of an exported program, as those of a compiled model."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from tilewright.dialects.functions import fresh_name
from tilewright.dialects.graph.declare import expect
from tilewright.frontends.torch.guards import assumptions
from tilewright.frontends.torch.importer import Interface
from tilewright.frontends.torch.node import example_of
from tilewright.frontends.torch.sizes import SYMBOLIC


def interface_of(
    program: ExportedProgram, dims: Mapping[str, int] | None, needs_two: bool, conditions: Sequence[Any]
) -> Interface:
    """A buffer that the model updates is one more input, since a compiled model has no state of its own."""
    signature, graph = program.graph_signature, program.graph
    results = list(zip(signature.output_specs, graph.output_node().args[0], strict=True))
    written, updated = (
        {spec.target: node for spec, node in results if spec.kind in kinds}
        for kinds in (
            [OutputKind.USER_INPUT_MUTATION],
            [OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION],
        )
    )
    weights = {**program.state_dict, **program.constants}
    inputs, states, constants, examples = {}, {}, {}, []
    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True):
        expect(spec.kind not in (InputKind.CUSTOM_OBJ, InputKind.TOKEN), f'"{node.name}" is not a tensor')
        if spec.kind is InputKind.USER_INPUT:
            examples.append(example := example_of(node))
            if isinstance(example, (torch.Tensor, *SYMBOLIC)):
                inputs[node.name] = node
            else:
                constants[node] = example
        elif spec.target in updated:
            states[spec.target] = node
        else:
            constants[node] = weights[spec.target]

    outputs: dict[str, Any] = {}
    returned = [node for spec, node in results if spec.kind is OutputKind.USER_OUTPUT]
    for name, node in zip(_output_names(program), returned, strict=True):
        if node is not None:
            expect(not isinstance(node, str), f'the output "{name}" is a string, not a tensor or a number')
            outputs[fresh_name(name, outputs)] = node
    expect(bool(outputs or written or updated), "the model has no outputs")
    for target, node in states.items():
        inputs[name := fresh_name(target, inputs)] = node
        written[name] = updated[target]
    return Interface(
        inputs,
        constants,
        outputs,
        written,
        [*assumptions(program, examples, needs_two), *conditions],
        dims,
        weight_names={id(tensor): name for name, tensor in reversed(weights.items())},
    )


def _output_names(program: ExportedProgram) -> list[str]:
    """The path of each leaf of what the model returns, as in "logits" or "output1_0"."""

    def paths(spec: Any) -> list[list[object]]:
        if spec.is_leaf():
            return [[]]
        keys = getattr(spec.context, "_fields", spec.context)  # A named tuple's context is its class.
        is_named = isinstance(keys, list | tuple) and len(keys) == spec.num_children
        children = zip(keys if is_named else range(spec.num_children), spec.children(), strict=True)
        return [[key, *rest] for key, child in children for rest in paths(child)]

    names = ["_".join(map(str, path)) for path in paths(program.call_spec.out_spec)]
    return [name if name[:1].isidentifier() else f"output{name}" for name in names]
