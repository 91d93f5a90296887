"""Ways to change a file: its bytes, or one thing that it says. Each takes a `random.Random`."""

import copy
import json
import math
import re

from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

INTEGERS = (
    0,
    1,
    -1,
    2,
    3,
    -2,
    7,
    64,
    65,
    1000,
    2**31 - 1,
    -(2**31),
    2**32,
    2**48,
    2**62,
    2**63 - 1,
    -(2**63),
)
FLOATS = (0.0, -0.0, -1.0, 0.5, 1e-45, 1e30, -1e30, math.inf, -math.inf, math.nan)
STRINGS = ("", " ", "main", "n", "_s0", "é", "a b", '"', "\\", "{0}", "%s", "\0", "\n", "*/", "x" * 300)
_ELEMENTS = ("f16", "bf16", "f32", "f64", "f80", "i1", "i4", "i7", "i8", "ui8", "si32", "i32", "i64", "index")
_SIZES = (
    "0",
    "-1",
    "n - 1",
    "n*n",
    "n // 0",
    "n % m",
    "-n",
    "min(n)",
    "other",
    f"{2**62}*n",
    "n ** 2",
    "1.5",
)


def changed_integer(rng, old):
    return rng.choice([rng.choice(INTEGERS), rng.choice(INTEGERS[:7]), old + 1, old - 1, -old, 2 * old])


def in_bytes(rng, data):
    at = rng.randrange(len(data) or 1)
    end, other = at + rng.choice([1, 2, 4, 8, 64]), rng.randrange(len(data) or 1)
    fill = rng.choice([0, 1, 127, 128, 255, rng.randrange(256)])
    return rng.choice(
        [
            data[:at] + bytes([fill]) + data[at + 1 :],
            data[:at] + bytes([sum(data[at : at + 1]) ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + bytes([fill]) * len(data[at:end]) + data[end:],
            data[:at] + data[other : other + end - at] + data[end:],
            rng.choice([data[:at], data[:at] + data[end:], data[:end] + data[at:]]),
        ]
    )


def in_ir(rng, text):
    """A token becomes another of its kind, in one place or in all, so that types still agree."""
    rules = [
        (r"(?<![\w%.#^])\d+|(?<=x)\d+(?=x)", lambda old, _: str(changed_integer(rng, int(old)))),
        (r"(?<![a-wyz])(?:b?f|u?i)\d+\b|\bindex\b", lambda *_: rng.choice(_ELEMENTS)),
        (r"%\w+", lambda _, others: rng.choice(others)),
        (r"[@!#^]\w+", lambda _, others: rng.choice(others)),
        (r"\b(?:graph|loop|arith|math)\.\w+", lambda _, others: rng.choice(others)),
        (r"tensor<[^<>]*>", lambda _, others: rng.choice([*others, "tensor<*xf32>", "tuple<>", "f32"])),
        (r"tensor<[^<>]*>", lambda old, _: old.replace("<", rng.choice(["<1x", "<0x", "<?x"]))),
        (r'"[^".]*"', lambda _, others: rng.choice([*others, json.dumps(rng.choice(STRINGS + _SIZES))])),
        (
            r"\[[^][]*\]",
            lambda old, others: rng.choice([*others, "[]", f"[{old}]", f"{old[:-1]}, {old[1:]}"]),
        ),
        (
            r'(?<== )(?:\[[^][]*\]|"[^"]*"|[-\w.]+)',
            lambda _, others: rng.choice([*others, "unit", "{}", "f32"]),
        ),
        (r"%\w+, |, %\w+|\w+ = [^,{}]*, ", lambda old, _: rng.choice(["", old * 2])),
        (r"(?m)^.*\n", lambda old, others: rng.choice(["", old * 2, rng.choice(others) + old])),
    ]
    while True:
        pattern, change = rng.choice(rules)
        if found := list(re.finditer(pattern, text)):
            break
    token = rng.choice(found)
    new = change(token[0], [each[0] for each in found])
    if rng.random() < 0.4:
        return re.sub(pattern, lambda each: new if each[0] == token[0] else each[0], text)
    return text[: token.start()] + new + text[token.end() :]


def in_json(rng, whole):
    root = [copy.deepcopy(whole)]
    places, pending = [], [root]
    while pending:
        parent = pending.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            pending += [parent[key]] if isinstance(parent[key], list | dict) else []
    parent, key = rng.choice(places)
    old, way = parent[key], rng.random()
    if way < 0.15 and parent is not root:
        del parent[key]
    elif way < 0.25 and isinstance(parent, list):
        parent.insert(key, copy.deepcopy(old))
    elif way < 0.45:
        parent[key] = rng.choice(
            [None, True, [], {}, [old], "\ud800", 2**64, 10**400, *FLOATS[-5:], 0.5, -1, "a"]
        )
    elif way < 0.7 or not isinstance(old, int | float | str):
        parent[key] = copy.deepcopy(rng.choice([p[k] for p, k in places if type(p[k]) is type(old)]))
    elif isinstance(old, str):
        parent[key] = _changed_text(rng, old)
    else:
        parent[key] = rng.choice(FLOATS) if isinstance(old, float) else changed_integer(rng, old)
    return root[0]


def _changed_text(rng, old):
    """Numbers and tuples are often written inside strings."""
    if (numbers := list(re.finditer(r"\d+", old))) and rng.random() < 0.7:
        number = rng.choice(numbers)
        return f"{old[: number.start()]}{changed_integer(rng, int(number[0]))}{old[number.end() :]}"
    return rng.choice([*STRINGS, *_SIZES, "None", "()", "(1, 2, 3)", "nan", "1e400", "9" * 400])


def in_onnx(rng, original):
    model = ModelProto()
    model.CopyFrom(original)
    messages, pending = [], [model]
    while pending:
        messages.append(message := pending.pop())
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if hasattr(value, "ListFields") else value
    tensors = [each for each in messages if isinstance(each, TensorProto) and math.prod(each.dims)]
    attributes = [each for each in messages if isinstance(each, AttributeProto)]
    way = rng.random()
    if way < 0.3 and tensors:
        _change_tensor(rng, rng.choice(tensors))
    else:
        _change_field(rng, rng.choice(attributes if way < 0.6 and attributes else messages), messages)
    return model


def _change_tensor(rng, tensor):
    """Its data stays whole, so that the op gets to see it."""
    array = numpy_helper.to_array(tensor).copy()
    if rng.random() < 0.6:
        at = rng.randrange(array.size)
        new = changed_integer(rng, int(array.flat[at])) if array.dtype.kind == "i" else rng.choice(FLOATS)
        array.flat[at] = numpy_helper.to_array(_scalar(new)).astype(array.dtype)
    else:
        flat, dtype = array.reshape(-1), rng.choice(["float16", "float32", "int32", "int64", "uint8", "bool"])
        array = rng.choice(
            [flat, flat[1:], flat[:0], flat[0], flat.repeat(2), array[None], array.astype(dtype)]
        )
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _scalar(number):
    if isinstance(number, float):
        return helper.make_tensor("", TensorProto.DOUBLE, [], [number])
    return helper.make_tensor("", TensorProto.INT64, [], [_wrapped(number, 64)])


def _wrapped(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _change_field(rng, message, messages):
    present = [field for field, _ in message.ListFields()]
    is_value = isinstance(message, AttributeProto) and rng.random() < 0.8
    fields = [field for field in present if not is_value or field.name not in ("name", "type")]
    field = rng.choice(fields if fields and rng.random() < 0.9 else list(message.DESCRIPTOR.fields))
    old, way = getattr(message, field.name), rng.random()
    if way < 0.1:
        message.ClearField(field.name)
    elif not hasattr(old, "append"):
        if field.message_type:
            old.Clear()
            old.SetInParent()
        else:
            setattr(message, field.name, _changed_value(rng, field, old, messages))
    elif not old:
        old.add() if field.message_type else old.append(_changed_value(rng, field, 0, messages))
    elif way < 0.25:
        del old[rng.randrange(len(old))]
    elif way < 0.4 or field.message_type:
        old.append(copy.deepcopy(rng.choice(old)))
    else:
        at = rng.randrange(len(old))
        old[at] = _changed_value(rng, field, old[at], messages)


def _changed_value(rng, field, old, messages):
    if field.type == field.TYPE_STRING:
        names = [
            name for each in messages if hasattr(each, "op_type") for name in (*each.input, *each.output)
        ]
        ops = [each.op_type for each in messages if hasattr(each, "op_type")]
        return rng.choice([*(ops if field.name == "op_type" else names) * 4, *STRINGS])
    if field.type == field.TYPE_BYTES:
        return in_bytes(rng, old or b"ij,jk")
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return rng.choice(FLOATS)
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    if field.name in ("elem_type", "data_type", "version"):
        return rng.randrange(30)
    number = _wrapped(changed_integer(rng, old), 32 if field.type == field.TYPE_INT32 else 64)
    return abs(number) if field.type == field.TYPE_UINT64 else number
