"""Each format that Tilewright reads: its samples, how one is changed, and what a user then does with it.

`mutate(rng, sample)` gives the bytes of a file. Where a checksum would reject nearly every change, most
mutants get a checksum that is right. `use(path, sample, thorough)` compiles and runs too if `thorough`.
"""

import contextlib
import hashlib
import io
import json
import re
import sqlite3
import struct
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tilewright as tw
from frontends import onnx_core_cases, onnx_microsoft_cases, onnx_special_cases
from mutation import mutators
from support import deployed, training
from tilewright.cli.inputs import make_inputs
from tilewright.compiler import lower
from tilewright.database.sqlite import Database
from tilewright.dialects.context import mlir_context
from tilewright.runtime import container
from tilewright.runtime.array_files import read_array
from tilewright.schedule.transform_form import read_transform_form
from tilewright.targets import host_target, target
from tilewright.tensor_type import TensorType

TESTS = Path(__file__).parents[1]
# A valid program with one of these may run for ever, and lowered code answers for its own accesses.
_NOT_RUN = re.compile(r"graph\.(while|call|invoke|branch|launch)|loop\.symbols")


class Format(NamedTuple):
    samples: Callable[[], dict]
    mutate: Callable
    use: Callable


def _use_module(module, thorough):
    """Whatever is accepted must print, and read back the same."""
    text = module.text(weights=True)
    try:
        assert tw.parse(text).text(weights=True) == text
    except tw.Error as error:
        raise AssertionError(f"its own text is refused: {error}") from None
    if not thorough:
        with mlir_context(), tw.passes.PassContext(disabled=["fold-constants"]):
            lower(module, host_target(), None)
        return
    model = tw.compile(module, threads=1)
    if not _NOT_RUN.search(text) and all(isinstance(each, TensorType) for each in model.inputs.values()):
        with contextlib.suppress(MemoryError):  # In making up the inputs.
            inputs, _ = make_inputs(model.inputs, {}, {})
            model(**inputs)


def _json_bytes(rng, whole):
    if rng.random() < 0.1:
        return mutators.in_bytes(rng, json.dumps(whole).encode())
    return json.dumps(mutators.in_json(rng, whole)).encode()


# Textual IR


def _without_comments(path):
    return [re.sub(r"(?m)^ *//.*\n", "", part) for part in path.read_text("utf-8").split("// -----")]


@cache
def _ir_samples():
    files = [*TESTS.glob("dialects/*/round_trip*.mlir"), *TESTS.glob("passes/[gl]*/*.mlir")]
    parts = {f"{path.stem}:{k}": text for path in files for k, text in enumerate(_without_comments(path))}
    made = {f"import:{name}": case for name, case in _onnx_samples().items()}
    built = {"every_kind": deployed.of_every_kind, "of_tensors": deployed.of_tensors}
    return {name: _with_main(text) for name, text in parts.items()} | built | made


def _with_main(text):
    public = re.findall(r"func\.func (@\w+)", text)
    return text if "@main" in public or not public else re.sub(rf"{public[-1]}\b", "@main", text)


def _mutate_ir(rng, sample):
    text = sample if isinstance(sample, str) else str(sample() if callable(sample) else tw.from_onnx(sample))
    return mutators.in_bytes(rng, text.encode()) if rng.random() < 0.1 else mutators.in_ir(rng, text).encode()


def _use_ir(path, _, thorough):
    _use_module(tw.parse(path.read_bytes().decode(errors="surrogateescape")), thorough)


# Traces, as JSON and as scripts


class _Script(NamedTuple):
    kernel: str
    text: str


@cache
def _script_samples():
    found = {}
    for path in sorted(TESTS.glob("schedule/*.mlir")):
        kernel = re.search(r"%S/(\S+)", path.read_text("utf-8"))[1]
        found[path.stem] = _Script((path.parent / kernel).read_text("utf-8"), *_without_comments(path))
    return found


def _mutate_trace(rng, sample):
    with mlir_context():
        return json.dumps(mutators.in_json(rng, read_transform_form(tw.parse(sample.text).mlir))).encode()


def _use_trace(path, sample, thorough):
    schedule = tw.Schedule(tw.parse(sample.kernel), seed=0)
    tw.Trace.apply_json_to_schedule(json.loads(path.read_bytes()), schedule)
    json.dumps(schedule.trace.as_json())
    schedule.trace.as_transform()
    _expect_same_numbers(schedule.mod, sample.kernel, thorough)


def _use_script(path, sample, thorough):
    module = tw.passes.run(tw.parse(sample.kernel), f"apply-schedule{{{path}}}")
    # A script that is no trace, or that brings its own code, can compute anything.
    text = path.read_text("utf-8")
    is_checked = "@trace(" in text and "tw.trace_version" in text and "tw.intrinsics" not in text
    _expect_same_numbers(module, sample.kernel, thorough and is_checked)


def _expect_same_numbers(module, kernel, thorough):
    if thorough:
        plain = tw.compile(tw.parse(kernel), threads=1)
        inputs, _ = make_inputs(plain.inputs, {}, {})
        np.testing.assert_allclose(tw.compile(module, threads=1)(**inputs), plain(**inputs), 1e-4, 1e-4)


# Tuning databases

_DATABASES = TESTS / "database" / "Inputs"


def _export():
    return [json.loads(line) for line in (_DATABASES / "version1.jsonl").read_bytes().splitlines()]


def _mutate_export(rng, entries):
    lines = [json.dumps(entry).encode() for entry in entries]
    at = rng.randrange(len(lines))
    lines[at] = _json_bytes(rng, entries[at])
    return b"\n".join(lines)


def _use_export(path, _, thorough):
    (database := Database(path.with_name("imported.db"))).import_jsonl(path)
    _use_database(database.path, None, thorough)


def _mutate_database(rng, data):
    if rng.random() < 0.4:
        # Most of a page is empty.
        at = rng.choice([k for k in range(0, len(data), 16) if any(data[k : k + 16])])
        return data[:at] + mutators.in_bytes(rng, data[at : at + 16]).ljust(16, b"\0")[:16] + data[at + 16 :]
    with contextlib.closing(sqlite3.connect(":memory:")) as file:
        file.deserialize(data)
        row, text = rng.choice(file.execute("SELECT rowid, json FROM records").fetchall())
        if rng.random() < 0.2:
            table, column = rng.choice(
                [("kernels", "kernel"), ("kernels", "text"), ("records", "time"), ("records", "json")]
            )
            file.execute(
                f"UPDATE {table} SET {column} = ? WHERE rowid = 1", [rng.choice([b"\xff", 1.5, "", 7])]
            )
        else:
            text = json.dumps(mutators.in_json(rng, json.loads(text)))
            digest = hashlib.sha256(text.encode()).hexdigest()[:32]
            file.execute("UPDATE records SET json = ?, digest = ? WHERE rowid = ?", [text, digest, row])
        file.commit()
        return file.serialize()


def _use_database(path, _, thorough):
    database = Database(path, create=False)
    for key in {record.key for record in database.records()}:
        database.verdict(key)
    Database(path.with_name("merged.db")).merge(database)
    database.export_jsonl(path.with_name("exported.jsonl"))
    if thorough:
        tw.compile(tw.parse(_export()[0]["text"]), "cpu:haswell", 2, database)


# Saved models


def _saved_samples():
    here = target.architecture(host_target().triple)
    return {"v1": TESTS / "runtime" / "fixtures" / f"v1-{here}.tw"}


def _mutate_saved(rng, path):
    if (way := rng.random()) < 0.1:
        return mutators.in_bytes(rng, path.read_bytes())
    manifest, sections = container.read(path)
    if way < 0.6:
        manifest = mutators.in_json(rng, manifest)
    else:
        at = rng.randrange(manifest["object_count"])
        sections[at] = np.frombuffer(mutators.in_bytes(rng, sections[at].tobytes()), np.uint8)
    container.write(file := io.BytesIO(), manifest, sections)
    return file.getvalue()


def _use_saved(path, *_):
    """It is not called: with checksums that are right, changed code is another program."""
    model = tw.load(path, externs={"halve": deployed.halve})
    str((model.inputs, model.outputs, model.threads))


# Checkpoints

_trainer = cache(training.trainer)


def _mutate_checkpoint(rng, data):
    if rng.random() < 0.3:
        return mutators.in_bytes(rng, data)
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = mutators.in_json(rng, json.loads(data[8:end]))
    if rng.random() < 0.3:
        header = json.loads(data[8:end])
        entry = header[rng.choice([name for name in header if name != "__metadata__"])]
        entry["dtype"], width = rng.choice([("F8_E4M3", 1), ("BF16", 2), ("I32", 4), ("BOOL", 1), ("C64", 8)])
        entry["shape"] = [(entry["data_offsets"][1] - entry["data_offsets"][0]) // width]
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data[end:]


def _use_checkpoint(path, data, _):
    """One that loads has the numbers that were saved."""
    _trainer().load(path)
    found = training.snapshot(_trainer())
    path.write_bytes(data)
    _trainer().load(path)
    assert found == training.snapshot(_trainer())


# Models


@cache
def _onnx_samples():
    cases = [*onnx_core_cases.CASES, *onnx_special_cases.CASES, *onnx_microsoft_cases.CASES]
    # By content, so that a new case changes no other's mutants.
    digests = [hashlib.sha256(case.model.graph.SerializeToString()).hexdigest()[:4] for case in cases]
    return {f"{case.label}:{digest}": case.model for case, digest in zip(cases, digests, strict=True)}


def _mutate_onnx(rng, model):
    if rng.random() < 0.1:
        return mutators.in_bytes(rng, model.SerializeToString())
    return mutators.in_onnx(rng, model).SerializeToString()


_MXNET = TESTS / "frontends" / "mxnet" / "fixtures"


def _cut_to(symbol, head):
    """With only the nodes that one output needs, so that every change counts."""
    needed = {head[0]}
    for position in range(head[0], -1, -1):
        needed |= {entry[0] for entry in symbol["nodes"][position]["inputs"] if position in needed}
    places = {old: new for new, old in enumerate(sorted(needed))}
    nodes = [symbol["nodes"][position] for position in places]
    nodes = [node | {"inputs": [[places[first], *rest] for first, *rest in node["inputs"]]} for node in nodes]
    return {"nodes": nodes, "heads": [[places[head[0]], *head[1:]]], "attrs": symbol["attrs"]}


@cache
def _symbol_samples():
    found = {}
    for name in "layers", "arithmetic", "tensors", "softmax":
        symbol = json.loads((_MXNET / f"{name}-symbol.json").read_bytes())
        found |= {f"{name}:{k}": (name, _cut_to(symbol, head)) for k, head in enumerate(symbol["heads"])}
    return found


def _from_mxnet(name, symbol, params, nodes):
    names = {node["name"] for node in nodes}
    with np.load(_MXNET / f"{name}.npz") as stored:
        inputs = {key: stored[key] for key in stored if key in names}
    shapes, dtypes = ({key: getattr(x, part) for key, x in inputs.items()} for part in ("shape", "dtype"))
    return tw.from_mxnet(symbol, params, shape=shapes, dtype=dtypes)


def _use_symbol(path, sample, thorough):
    name, symbol = sample
    params = next(_MXNET.glob(f"{name}-*.params"), {})
    _use_module(_from_mxnet(name, path, params, symbol["nodes"]), thorough)


def _mutate_params(rng, data):
    """Mostly in what describes an array, which follows its magic number."""
    starts = [found.start() for found in re.finditer(rb"\xfa\x93\xf9", data)]
    if (at := rng.choice([*starts, None])) is None:
        return mutators.in_bytes(rng, data)
    at += 3 + 4 * rng.randrange(12)
    number = mutators.changed_integer(rng, struct.unpack_from("<i", data, at)[0])
    return data[:at] + struct.pack("<I", number % 2**32) + data[at + 4 :]


def _use_params(path, *_):
    symbol = _MXNET / "layers-symbol.json"
    _from_mxnet("layers", symbol, path, json.loads(symbol.read_bytes())["nodes"])


# Arrays


@cache
def _array_samples():
    found = {}
    for save in np.save, np.savez, np.savez_compressed:
        save(file := io.BytesIO(), deployed.rows(2))
        found[save.__name__] = file.getvalue()
    return found


def _file(path):
    return lambda: {path.name: path.read_bytes()}


FORMATS = {
    "ir": Format(_ir_samples, _mutate_ir, _use_ir),
    "trace": Format(_script_samples, _mutate_trace, _use_trace),
    "script": Format(_script_samples, lambda rng, sample: _mutate_ir(rng, sample.text), _use_script),
    "database": Format(_file(_DATABASES / "version1.db"), _mutate_database, _use_database),
    "export": Format(lambda: {"version1": _export()}, _mutate_export, _use_export),
    "tw": Format(_saved_samples, _mutate_saved, _use_saved),
    "checkpoint": Format(
        _file(TESTS / "training" / "fixtures" / "version1.safetensors"), _mutate_checkpoint, _use_checkpoint
    ),
    "onnx": Format(
        _onnx_samples, _mutate_onnx, lambda path, _, thorough: _use_module(tw.from_onnx(path), thorough)
    ),
    "symbol": Format(_symbol_samples, lambda rng, sample: _json_bytes(rng, sample[1]), _use_symbol),
    "params": Format(_file(_MXNET / "layers-0000.params"), _mutate_params, _use_params),
    "array": Format(_array_samples, mutators.in_bytes, lambda path, *_: read_array(path, "x")),
}
