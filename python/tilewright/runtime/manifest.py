"""An image as JSON and sections of bytes, and back. A change here needs a new `container.VERSION`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.runtime.externs import ExternCall
from tilewright.runtime.gpu.code import DeviceCode
from tilewright.runtime.image import Image, distinct_weights
from tilewright.runtime.memory import Array
from tilewright.runtime.processor import Processor
from tilewright.runtime.signature import Signature, SizeCheck
from tilewright.symbolic import Dim, parse_dim
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, FunctionType, ShapeType, TupleType, ValueType


class Saved(NamedTuple):
    """`threads` is what it was compiled with, if that was said. `prebuilt` is for `resident.offer`."""

    image: Image
    threads: int | None
    prebuilt: Mapping[str, bytes]


def describe(saved: Saved) -> tuple[dict[str, Any], list[Array]]:
    """The sections are the model's object files, the prebuilt ones, and then the weights."""
    image, threads, prebuilt = saved
    signature, target = image.signature, image.target
    weights, positions = distinct_weights(image)
    manifest = {
        "target": {"name": target.name, "triple": target.triple, "cpu": target.cpu, "needs": target.features},
        "threads": threads,
        "inputs": [[name, _type_to_json(value)] for name, value in signature.inputs],
        "outputs": [[name, _type_to_json(value)] for name, value in signature.outputs],
        "symbols": signature.symbols,
        "size_checks": [[c.place, str(c.left), c.relation, str(c.right)] for c in signature.size_checks],
        "arena_bytes": str(signature.arena_bytes),
        "written": signature.written,
        "data_types": [
            [name, data.form, [[tag, _types_to_json(fields)] for tag, fields in data.constructors.items()]]
            for name, data in image.data_types.items()
        ],
        "failures": image.failures,
        "uses_heap": image.uses_heap,
        "object_count": len(image.objects),
        "prebuilt": list(prebuilt),
        "constants": [
            [entry.name, _types_to_json(entry.inputs), _types_to_json(entry.outputs)]
            if isinstance(entry, ExternCall)
            else positions[k]
            for k, entry in enumerate(image.constants)
        ],
    }
    if image.device is not None:
        manifest["device"] = image.device.to_json()
    return manifest, [
        *(np.frombuffer(code, np.uint8) for code in (*image.objects, *prebuilt.values())),
        *weights,
    ]


def restore(manifest: dict[str, Any], sections: Sequence[Array]) -> Saved:
    target, count = manifest["target"], manifest["object_count"]
    first_weight = count + len(manifest["prebuilt"])
    objects = [section.tobytes() for section in sections[:first_weight]]
    signature = Signature(
        inputs=_named_types(manifest["inputs"]),
        outputs=_named_types(manifest["outputs"]),
        symbols=tuple(manifest["symbols"]),
        size_checks=tuple(
            SizeCheck(place, parse_dim(left), relation, parse_dim(right))
            for place, left, relation, right in manifest["size_checks"]
        ),
        arena_bytes=parse_dim(manifest["arena_bytes"]),
        written=tuple(manifest["written"]),
    )
    image = Image(
        signature=signature,
        target=Processor(target["name"], target["triple"], target["cpu"], tuple(target["needs"])),
        objects=objects[:count],
        constants=[
            sections[first_weight + entry]
            if isinstance(entry, int)
            else ExternCall(entry[0], *map(_types_from_json, entry[1:]))
            for entry in manifest["constants"]
        ],
        failures=[(place, text) for place, text in manifest["failures"]],
        data_types={
            name: DataType(name, {tag: _types_from_json(fields) for tag, fields in constructors}, form)
            for name, form, constructors in manifest["data_types"]
        },
        uses_heap=manifest["uses_heap"],
        device=DeviceCode.from_json(manifest["device"]) if "device" in manifest else None,
    )
    return Saved(image, manifest["threads"], dict(zip(manifest["prebuilt"], objects[count:], strict=True)))


def _type_to_json(value: ValueType) -> list[Any]:
    match value:
        case TensorType():
            return ["tensor", value.dtype, *map(str, value.shape)]
        case ShapeType():
            return ["shape", *map(str, value.shape)]
        case TupleType():
            return ["tuple", *_types_to_json(value.fields)]
        case FunctionType():
            return ["function", *_types_to_json([value.result, *value.params])]
        case DataType():
            return ["data", value.name]


def _type_from_json(value: list[Any]) -> ValueType:
    match value:
        case ["tensor", dtype, *sizes]:
            return TensorType(_shape(sizes), dtype)
        case ["shape", *sizes]:
            return ShapeType(_shape(sizes))
        case ["tuple", *fields]:
            return TupleType(_types_from_json(fields))
        case ["function", result, *params]:
            return FunctionType(_types_from_json(params), _type_from_json(result))
        case ["data", name]:
            return DataType(name)
    raise ValueError(value)


def _named_types(pairs: Sequence[Any]) -> tuple[tuple[str, ValueType], ...]:
    if not all(isinstance(name, str) for name, _ in pairs):
        raise ValueError(pairs)
    return tuple((name, _type_from_json(value)) for name, value in pairs)


def _types_to_json(values: Iterable[ValueType]) -> list[Any]:
    return list(map(_type_to_json, values))


def _types_from_json(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(map(_type_from_json, values))


def _shape(sizes: Iterable[str]) -> tuple[Dim, ...]:
    return tuple(map(parse_dim, sizes))
