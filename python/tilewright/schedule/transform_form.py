"""A trace as a transform-dialect script.

`@trace` holds every step, in its JSON form, and each sampled decision as a `transform.tune.knob`.
`@__transform_main` holds the loop steps, in upstream's ops alone. They run on what the block steps and
`loop-to-linalg` make of the program. `--apply-schedule` replays `@trace`, so that every step is checked.
The script carries the intrinsics that it uses, since the process that replays it may have registered none.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import tune

from tilewright.dialects.attributes import INT, INTS, STRING
from tilewright.dialects.walk import nested, producer
from tilewright.errors import Error, ScheduleError
from tilewright.schedule.intrinsics import TensorIntrin
from tilewright.schedule.model import Model
from tilewright.schedule.script import (
    MAIN,
    add_loop_steps,
    add_sequence,
    annotate,
    new_script,
    sequences_of,
    to_attribute,
)

FORMAT_VERSION = 1
_VERSION, _DIGEST, _STEP, _TRACE = "tw.trace_version", "tw.loop_steps", "tw.step", "trace"
_INTRINSICS = "tw.intrinsics"


def write_transform_form(json_form: list[Any], models: Mapping[str, Model] | None) -> str:
    steps, decisions = json_form[0], dict(json_form[1])
    script = new_script()
    script.operation.attributes[_VERSION] = INT.encode(FORMAT_VERSION)
    place, root = add_sequence(script, _TRACE)
    with place:
        for number, step in enumerate(steps):
            annotate(root, _STEP, to_attribute(step))
            if number in decisions:
                _knob(f"step{number}", step, decisions[number])
    if intrinsics := _intrinsics(steps, models or {}):
        texts = {name: to_attribute([each.description, each.source]) for name, each in intrinsics.items()}
        script.operation.attributes[_INTRINSICS] = ir.DictAttr.get(texts)
    if models is not None:
        add_loop_steps(script, models)
        script.operation.attributes[_DIGEST] = STRING.encode(_digest(sequences_of(script)[MAIN]))
    return str(script)


def _intrinsics(steps: list[Any], models: Mapping[str, Model]) -> dict[str, TensorIntrin]:
    """As the schedule used them, or else as they are registered now."""
    found = {}
    for name in [attrs[0] for kind, _, attrs, _ in steps if kind == "Tensorize" and attrs]:
        with suppress(Error):
            found[name] = TensorIntrin.get(name)
    used = [nest.intrinsic for model in models.values() for nest in model.nests.values()]
    found |= {each.name: each for each in used if each is not None}
    return {name: each for name, each in found.items() if not each.is_warp_wide}


def read_intrinsics(script: ir.Module) -> dict[str, list[str]]:
    """The texts of each one's description and implementation."""
    table = script.operation.attributes.get(_INTRINSICS, ir.DictAttr.get({}))
    if isinstance(table, ir.DictAttr):
        found = {entry.name: _from_attribute(entry.attr) for entry in table}
        if all(isinstance(texts, list) and list(map(type, texts)) == [str, str] for texts in found.values()):
            return found
    raise ScheduleError(f"{_INTRINSICS} must give each name two texts, a description and an implementation")


def _knob(name: str, step: list[Any], decision: int | list[int]) -> None:
    """A categorical's options are positions among its candidates. Other samplers have too many to list."""
    selected = to_attribute(decision)
    options = (
        INTS.encode(range(len(step[2][0])))
        if step[0] == "SampleCategorical"
        else ir.ArrayAttr.get([selected])
    )
    tune.KnobOp(transform.AnyParamType.get(), STRING.encode(name), options, selected=selected)


def read_transform_form(script: ir.Module) -> list[Any] | None:
    """The trace's JSON form, or None if this is some other script."""
    attributes, sequences = script.operation.attributes, sequences_of(script)
    if _VERSION not in attributes or _TRACE not in sequences:
        return None
    if (version := INT.decode(attributes[_VERSION])) != FORMAT_VERSION:
        raise ScheduleError(f"the trace has format version {version}; upgrade Tilewright to read it")
    if MAIN in sequences and (
        _DIGEST not in attributes or _from_attribute(attributes[_DIGEST]) != _digest(sequences[MAIN])
    ):
        raise ScheduleError(
            f"@{MAIN} was edited, and replaying @{_TRACE} would ignore that; "
            "delete whichever of them is not wanted"
        )
    steps: list[Any] = []
    decisions = []
    for op in nested(sequences[_TRACE], "transform.annotate", "transform.tune.knob"):
        if op.name == "transform.tune.knob" and "selected" in op.attributes:
            decisions.append([len(steps) - 1, _from_attribute(op.attributes["selected"])])
        elif op.name == "transform.annotate":
            value = producer(list(op.operands)[-1])
            if value is not None and value.name == "transform.param.constant":
                steps.append(_from_attribute(value.attributes["value"]))
            else:
                steps.append(None)
    return [steps, decisions]


def _digest(sequence: ir.Operation) -> str:
    """Of the ops' names and attributes, which unlike their text don't change with MLIR's printer."""
    ops = [[op.name, *(str(value) for _, value in sorted(op.attributes.items()))] for op in nested(sequence)]
    return hashlib.sha256(json.dumps(ops).encode()).hexdigest()[:16]


def _from_attribute(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return [_from_attribute(item) for item in attribute]
    is_plain = isinstance(attribute, ir.StringAttr | ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr)
    return attribute.value if is_plain else None
