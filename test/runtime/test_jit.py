import ctypes
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.mappings import permissions_at
from tilewright.backend.llvm import compile_llvm
from tilewright.errors import Error
from tilewright.runtime.jit import link
from tilewright.targets import host_target, parse_target


def build(text, target="cpu"):
    return compile_llvm(text, parse_target(target)).object_code


def constant(value, name="main"):
    return build(f"define i64 @{name}() {{ ret i64 {value} }}")


def call(library):
    return ctypes.CFUNCTYPE(ctypes.c_int64)(library.address)()


CALLER = """
declare i64 @other()
define i64 @main() {
  %x = call i64 @other()
  %y = add i64 %x, 1
  ret i64 %y
}"""


def test_objects_link_with_each_other():
    assert call(link([build(CALLER), constant(41, "other")], "main")) == 42


def test_libc_and_libm():
    text = """
    declare ptr @malloc(i64)
    declare void @free(ptr)
    declare float @expf(float)
    declare float @erff(float)
    declare float @powf(float, float)
    define float @main(float %x) {
      %cell = call ptr @malloc(i64 4)
      store volatile float %x, ptr %cell
      %y = load volatile float, ptr %cell
      call void @free(ptr %cell)
      %exp = call float @expf(float %y)
      %erf = call float @erff(float %y)
      %power = call float @powf(float %exp, float %erf)
      ret float %power
    }"""
    library = link([build(text)], "main")
    result = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(library.address)(0.5)
    assert result == pytest.approx(math.exp(0.5) ** math.erf(0.5), rel=1e-5)


@pytest.mark.skipif(not host_target().triple.startswith("x86_64-unknown-linux"), reason="needs libgcc")
def test_float16_on_a_cpu_without_it():
    text = """
    define float @main(float %x) {
      %half = fptrunc float %x to half
      %y = fpext half %half to float
      ret float %y
    }"""
    library = link([build(text, "cpu:x86-64")], "main")
    assert ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(library.address)(2049) == 2048


def test_libraries_with_the_same_names_from_several_threads():
    objects = [constant(value) for value in range(4)] * 50
    with ThreadPoolExecutor(4) as threads:
        libraries = list(threads.map(lambda code: link([code], "main"), objects))
    del libraries[::2]
    assert [call(library) for library in libraries] == [1, 3] * 50


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_code_is_freed_with_its_library():
    library = link([constant(1)], "main")
    address = library.address
    assert "x" in permissions_at(address)
    del library
    assert "x" not in permissions_at(address)


FAILURES = {
    "undefined symbol": lambda: [build(CALLER)],
    "no entry": lambda: [constant(1, "other")],
    "defined twice": lambda: [constant(1), constant(2)],
    "not an object": lambda: [b"junk"],
    "cut short": lambda: [constant(1)[:100]],
    "nothing": list,
}


@pytest.mark.parametrize("objects", FAILURES.values(), ids=FAILURES)
def test_a_failure_is_an_error(objects):
    with pytest.raises(Error, match=r"can't link.*main"):
        link(objects(), "main")
    assert call(link([constant(7)], "main")) == 7
