"""A stand-in for libcuda, under the real cuda-bindings, that runs kernels on the emulator.

It holds its callers to the driver API's rules. Work only runs once something waits for it, and the host
can't read device addresses, so that a missing wait gives wrong numbers and a missing copy a crash.
"""

import collections
import ctypes
import ctypes.util
import functools
import inspect
import itertools
import math
import re
import subprocess
import threading
import traceback
import types
from ctypes import c_char_p as Text
from ctypes import c_int as Int
from ctypes import c_uint64 as Word
from pathlib import Path

import numpy as np

from tilewright.runtime.emulator import Emulator
from tilewright.runtime.gpu.cublas import PARAMETERS
from tilewright.runtime.memory import view

_SHIM = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **found, int version, unsigned long long flags, int *status) {
  *found = find(name);
  if (status) *status = !*found;
  return 0;
}
"""
INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_CONTEXT, INVALID_PTX, BAD_HANDLE = 1, 2, 100, 201, 218, 400
ILLEGAL_ADDRESS, NOT_IN_CAPTURE = 700, 900
CONTEXT, ON_DEVICE = 0xC0, 1 << 56
_WITHOUT_CONTEXT = re.compile(
    "cu(Init|Device|GetError|GetProc|DriverGet|CtxGetCurrent|CtxPush|blasGetStatus)"
)


def has_real_driver():
    return ctypes.util.find_library("cuda") is not None


class Refused(Exception):
    def __init__(self, status, rule=None):
        self.status, self.rule = status, rule


def expect(holds, rule, status=INVALID_VALUE):
    if not holds:
        raise Refused(status, rule)


def put(place, value, kind=Word):
    kind.from_address(place).value = value


class NodeParameters(ctypes.Structure):
    _fields_ = (("function", Word), ("geometry", Int * 7), ("places", Word))


class Launch:
    """It has its own copy of the parameters."""

    def __init__(self, function, geometry, words, run):
        self.function, self.geometry, self._run = function, geometry, run
        self._words = (ctypes.c_int64 * len(words))(*words)
        self.places = (Word * len(words))(*(ctypes.addressof(self._words) + 8 * k for k in range(len(words))))

    def __call__(self):
        self._run([word & ~ON_DEVICE if word > 0 else word for word in self._words])


class MockDriver:
    """`broken` lists the rules that were broken. `failing` has a status for a call to fail with, once.

    It can't run PTX, so `sources` has to be told the LLVM IR that each text was made from.
    """

    def __init__(self, folder):
        self.reset()
        self.allocations, self.queues, self.objects = {}, {0: collections.deque()}, {}
        self._emulator, self.sources, self._handles = Emulator(), {}, itertools.count(0x1000, 0x10)
        self._captures, self._thread, self._lock = {}, threading.local(), threading.RLock()
        self._texts, self._functions = [], {}
        path = Path(folder, "libcuda.so.1").resolve()
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libcuda.so.1", "-o", path]
        subprocess.run(command, input=_SHIM.encode(), check=True)
        self._find = ctypes.CFUNCTYPE(Word, Text)(lambda name: self._address(name.decode()))
        ctypes.c_void_p.in_dll(ctypes.CDLL(path), "find").value = ctypes.cast(
            self._find, ctypes.c_void_p
        ).value

    def reset(self):
        self.broken, self.failing, self.calls = [], {}, collections.Counter()
        self.chip, self.shared_bytes, self.memory_left = (9, 0), 227 << 10, 1 << 30

    def cublas(self):
        """What stands for the library."""
        functions = {name: self.function(name) for name in dir(self) if re.match("cublas[A-Z]", name)}
        for name, parameters in PARAMETERS.items():
            kind = ctypes.CFUNCTYPE(Int, *parameters)
            functions[name] = kind(ctypes.cast(functions[name], ctypes.c_void_p).value)
        return types.SimpleNamespace(**functions, cublasGetStatusString=lambda status: b"status %d" % status)

    def function(self, name):
        if name not in self._functions:
            method = getattr(self, name)
            kinds = [
                Word if each.annotation is each.empty else each.annotation
                for each in inspect.signature(method).parameters.values()
            ]
            self._functions[name] = ctypes.CFUNCTYPE(Int, *kinds)(functools.partial(self._call, name, method))
        return self._functions[name]

    def _address(self, name):
        return ctypes.cast(self.function(name), ctypes.c_void_p).value if hasattr(self, name) else 0

    def _call(self, name, method, *arguments):
        with self._lock:
            self.calls[name] += 1
            try:
                if name in self.failing:
                    if name == "cuStreamEndCapture":  # Even one that has failed ends.
                        self._captures.clear()
                    return self.failing.pop(name)
                if not (_WITHOUT_CONTEXT.match(name) or name == "cuCtxGetDevice"):
                    expect(self._contexts(), "no context is current", INVALID_CONTEXT)
                method(*arguments)
                return 0
            except Refused as refusal:
                self.broken += [f"{name}: {refusal.rule}"] * (refusal.rule is not None)
                return refusal.status
            except BaseException:
                self.broken.append(traceback.format_exc())
                return ILLEGAL_ADDRESS

    def _contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def _new(self, place, thing):
        self.objects[handle := next(self._handles)] = thing
        put(place, handle)
        return handle

    def _object(self, handle):
        expect(handle in self.objects, "no such handle", BAD_HANDLE)
        return self.objects[handle]

    def _destroy(self, handle):
        self._object(handle)
        del self.objects[handle]

    cuEventDestroy = cuGraphDestroy = cuGraphExecDestroy = cublasDestroy_v2 = _destroy

    # The device and its context

    def cuInit(self, flags: Int):
        expect(self.chip, None, NO_DEVICE)

    def cuDriverGetVersion(self, place):
        put(place, 13000, Int)

    def cuGetErrorString(self, status: Int, place):
        self._texts.append(text := ctypes.create_string_buffer(b"mock error %d" % status))
        put(place, ctypes.addressof(text))

    def cuGetProcAddress(self, name: Text, place, version: Int, flags, status):
        expect(version <= 13000 and flags in (0, 1), "a newer version, or the per-thread default stream")
        put(place, self._address(name.decode()))
        put(status, 0, Int)

    def cuDeviceGet(self, place, ordinal: Int):
        expect(ordinal == 0, None, 101)
        put(place, 0, Int)

    def cuDeviceGetName(self, place, room: Int, device: Int):
        ctypes.memmove(place, b"Mock H100\0", 10)

    def cuDeviceGetAttribute(self, place, attribute: Int, device: Int):
        put(
            place,
            {13: 1_980_000, 16: 114, 75: self.chip[0], 76: self.chip[1], 97: self.shared_bytes}[attribute],
            Int,
        )

    def cuDevicePrimaryCtxRetain(self, place, device: Int):
        put(place, CONTEXT)

    def cuCtxGetCurrent(self, place):
        put(place, CONTEXT if self._contexts() else 0)

    def cuCtxGetDevice(self, place):
        expect(self._contexts(), None, INVALID_CONTEXT)
        put(place, 0, Int)

    def cuCtxPushCurrent(self, context):
        expect(context == CONTEXT, "not the primary context", INVALID_CONTEXT)
        self._contexts().append(context)

    def cuCtxPopCurrent(self, place):
        put(place, self._contexts().pop())

    def cuCtxSynchronize(self):
        expect(not self._captures, "waiting for the device during a capture", NOT_IN_CAPTURE)
        for stream in list(self.queues):
            self._run(stream)

    # Streams and events

    def cuStreamCreate(self, place, flags: Int):
        expect(flags == 1, "a blocking stream's capture would disable the default stream")
        self.queues[self._new(place, "stream")] = collections.deque()

    def _queue(self, stream, work):
        stream *= stream != 1
        expect(stream in self.queues, "no such stream", BAD_HANDLE)
        (self._captures[stream][1] if stream in self._captures else self.queues[stream]).append(work)

    def _run(self, stream, until=None):
        queue = self.queues[stream]
        while queue and (until is None or until in queue):
            queue.popleft()()

    def _expect_no_capture(self):
        threads = [thread for thread, _ in self._captures.values()]
        expect(threading.get_ident() not in threads, "not allowed during a capture", NOT_IN_CAPTURE)

    def cuStreamSynchronize(self, stream):
        self._expect_no_capture()
        expect(stream not in self._captures, "waiting for a stream that is being captured", NOT_IN_CAPTURE)
        self._run(stream * (stream != 1))

    def cuEventCreate(self, place, flags: Int):
        self._new(place, {"is_timed": not flags & 2, "pending": None, "time": None})

    def cuEventRecordWithFlags(self, handle, stream, flags: Int):
        event = self._object(handle)
        expect(flags == (stream in self._captures), "an event is external exactly in a capture")

        def record(stream):
            def happen():
                event["time"] = self.calls["kernels run"]

            event["pending"] = stream, happen
            self._queue(stream, happen)

        self._queue(stream, ("event", record)) if flags else record(stream)

    def cuEventSynchronize(self, handle):
        self._expect_no_capture()
        expect(self._object(handle)["pending"], "waiting for an event that was never recorded")
        self._run(*self.objects[handle]["pending"])

    def cuStreamWaitEvent(self, stream, handle, flags: Int):
        self._queue(stream, functools.partial(self._run, *self._object(handle)["pending"]))

    def cuEventElapsedTime(self, place, start, end):
        """Each kernel takes a tenth of a millisecond."""
        start, end = self._object(start), self._object(end)
        expect(start["is_timed"] and end["is_timed"], "the event keeps no time", BAD_HANDLE)
        put(place, (end["time"] - start["time"]) / 10, ctypes.c_float)

    # Graphs

    def cuStreamBeginCapture(self, stream, mode: Int):
        expect(stream > 2 and stream not in self._captures, "this stream can't be captured", NOT_IN_CAPTURE)
        expect(mode != 0, "a global capture would fail other threads' calls")
        self._captures[stream] = threading.get_ident(), []

    def cuStreamIsCapturing(self, stream, place):
        put(place, stream in self._captures, Int)

    def cuStreamEndCapture(self, stream, place):
        thread, steps = self._captures.pop(stream)
        expect(thread == threading.get_ident(), "another thread began the capture")
        self._new(place, steps)

    def cuGraphInstantiateWithFlags(self, place, graph, flags):
        self._new(place, list(self._object(graph)))

    def cuGraphGetNodes(self, graph, nodes, count):
        steps = self._object(graph)
        for k in range(Word.from_address(count).value if nodes else 0):
            self._new(nodes + 8 * k, (graph, k))
        put(count, len(steps))

    def _step(self, node):
        graph, k = self._object(node)
        return self._object(graph)[k]

    def cuGraphNodeGetType(self, node, place):
        put(place, 0 if isinstance(self._step(node), Launch) else 7, Int)

    def cuGraphKernelNodeGetParams(self, node, place):
        launch = self._step(node)
        NodeParameters.from_address(place).__init__(
            launch.function, launch.geometry, ctypes.addressof(launch.places)
        )

    def cuGraphExecKernelNodeSetParams(self, executable, node, place):
        given = NodeParameters.from_address(place)
        expect(isinstance(self._step(node), Launch), "not a kernel's node")
        launch = self._launch(given.function, tuple(given.geometry), given.places)
        self._object(executable)[self.objects[node][1]] = launch

    def cuGraphLaunch(self, graph, stream):
        expect(stream not in self._captures, "a graph can't be launched in a capture", NOT_IN_CAPTURE)
        for step in self._object(graph):
            step[1](stream) if isinstance(step, tuple) else self._queue(stream, step)

    # Memory

    def cuMemAlloc(self, place, size):
        self._allocate(place, size, ON_DEVICE)

    def _allocate(self, place, size, tag):
        self._expect_no_capture()
        expect(size > 0, "no bytes")
        expect(size <= self.memory_left, None, OUT_OF_MEMORY)
        self.allocations[address := self._emulator.allocate(size) | tag] = size
        self.memory_left -= size
        put(place, address)

    def cuMemHostAlloc(self, place, size, flags: Int):
        expect(flags & 2, "kernels can't reach memory that is not mapped")
        self._allocate(place, size, 0)

    def cuMemFree(self, address):
        self._expect_no_capture()
        expect(not any(self.queues.values()), "memory is freed while work may use it")
        self.memory_left += self.allocations.pop(address)
        self._emulator.free(address & ~ON_DEVICE)

    cuMemFreeHost = cuMemFree

    def _host_address(self, address, size):
        spans = [(start, start + n) for start, n in list(self.allocations.items()) if start & ON_DEVICE]
        expect(any(start <= address and address + size <= end for start, end in spans), "not device memory")
        return address & ~ON_DEVICE

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        expect(stream not in self._captures, "a graph would copy from memory that is gone")
        data = ctypes.string_at(source, size)
        self._queue(stream, lambda: ctypes.memmove(self._host_address(target, size), data, size))

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self._queue(stream, lambda: ctypes.memmove(target, self._host_address(source, size), size))

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self._queue(stream, lambda: self.calls.update(["kernels run"]))
        self._queue(
            stream, lambda: ctypes.memmove(*(self._host_address(a, size) for a in (target, source)), size)
        )

    def cuMemsetD8Async(self, target, byte: ctypes.c_ubyte, size, stream):
        self._queue(stream, lambda: ctypes.memset(self._host_address(target, size), byte, size))

    # Kernels

    def cuModuleLoadDataEx(self, place, image: Text, count: Int, options, values):
        self._expect_no_capture()
        if (ptx := image.decode()) not in self.sources:
            given = dict(
                zip((Int * count).from_address(options), (Word * count).from_address(values), strict=True)
            )
            ctypes.memmove(given[5], b"ptxas fatal: unknown text\nmore"[: given[6] & 0xFFFF_FFFF], 30)
            raise Refused(INVALID_PTX)
        self._new(place, (ptx, self._emulator.load(self.sources[ptx])))

    def cuModuleUnload(self, handle):
        expect(not any(self.queues.values()), "code is unloaded while work may use it")
        self._destroy(handle)

    def cuModuleGetFunction(self, place, module, name: Text):
        ptx, program = self._object(module)
        expect(found := re.search(rf"\.entry {name.decode()}\(([^)]*)\)", ptx), "no such function", 500)
        count = found[1].count(".param")
        self._new(place, {"entry": (program, name.decode()), "count": count, "shared": 48 << 10})

    def cuFuncSetAttribute(self, function, attribute: Int, value: Int):
        expect(attribute == 8 and value <= self.shared_bytes, "more shared memory than there is")
        self._object(function)["shared"] = value

    def cuLaunchKernel(
        self, handle, gx: Int, gy: Int, gz: Int, x: Int, y: Int, z: Int, shared: Int, stream, places, extra
    ):
        self._queue(stream, self._launch(handle, (gx, gy, gz, x, y, z, shared), places))

    def _launch(self, handle, geometry, places):
        function, grid, block, shared = self._object(handle), geometry[:3], geometry[3:6], geometry[6]
        expect(min(grid + block) > 0 and max(grid[1:]) < 65536 and math.prod(block) <= 1024, "a bad geometry")
        expect(shared <= function["shared"], "shared memory that the function has not asked for")

        def run(words):
            self.calls["kernels run"] += 1
            self._emulator.launch(*function["entry"], grid, block, shared, words)

        addresses = (Word * function["count"]).from_address(places)
        return Launch(handle, geometry, [ctypes.c_int64.from_address(at).value for at in addresses], run)

    # cuBLAS, as NVIDIA documents it: matrices are stored by columns.

    def cublasCreate_v2(self, place):
        self._expect_no_capture()
        self._new(place, {"stream": 0, "working": None})

    def cublasSetMathMode(self, handle, mode: Int):
        expect(mode & 15 == 0, "TF32 would change the results")

    def cublasSetStream_v2(self, handle, stream):
        self._object(handle).update(stream=stream, working=None)

    def cublasSetWorkspace_v2(self, handle, address, size):
        self._object(handle)["working"] = self._host_address(address, size)

    def cublasGemmStridedBatchedEx(
        self, handle, turn_a: Int, turn_b: Int, m: Int, n: Int, k: Int, alpha,
        a, a_type: Int, lda: Int, a_step, b, b_type: Int, ldb: Int, b_step, beta,
        c, c_type: Int, ldc: Int, c_step, batch: Int, compute: Int, algorithm: Int,
    ):  # fmt: skip
        state, dtype = (
            self._object(handle),
            {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}[c_type],
        )
        expect(state["working"] or state["stream"] not in self._captures, "it would allocate in a capture")
        expect(a_type == b_type == c_type and compute == (70 if dtype == "float64" else 68), "the types")
        real = ctypes.c_double if compute == 70 else ctypes.c_float
        expect((real.from_address(alpha).value, real.from_address(beta).value) == (1, 0), "the factors")

        def matrix(address, rows, columns, leading, offset, is_turned=False):
            if is_turned:
                return matrix(address, columns, rows, leading, offset).T
            expect(leading >= rows, "a leading dimension is too small")
            width = np.dtype(dtype).itemsize
            start = self._host_address(address + offset * width, leading * columns * width)
            return view(start, (columns, leading), dtype).T[:rows]

        def run():
            self.calls["kernels run"] += 1
            for i in range(batch):
                left, right = (
                    matrix(a, m, k, lda, i * a_step, turn_a),
                    matrix(b, k, n, ldb, i * b_step, turn_b),
                )
                matrix(c, m, n, ldc, i * c_step)[...] = left.astype("float64") @ right.astype("float64")

        self._queue(state["stream"], run)
