"""PyTorch's tensors as inputs."""

import weakref

import numpy as np
import pytest

import tilewright as tw
from support.programs import module_of
from tilewright import graph
from tilewright.runtime.conversion import as_array
from tilewright.tensor_type import DTYPES, TensorType

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def double():
    return tw.compile(module_of(lambda _, x: x + x, x=graph.Tensor(("n", 2), "bfloat16")))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_dense_tensor_is_not_copied(dtype):
    tensor = torch.tensor([1, 0, 1, 1]).to(getattr(torch, dtype))[1:]
    array = as_array("x", tensor, TensorType((3,), dtype))
    assert (array.ctypes.data, array.dtype.name, array.tolist()) == (tensor.data_ptr(), dtype, [0, 1, 1])


class BeforeVersions:
    """A library that only knows the first protocol."""

    def __init__(self, tensor):
        self.__dlpack__ = lambda stream=None: tensor.__dlpack__()


FORMS = {
    "plain": lambda t: t,
    "transposed": lambda t: t.T.contiguous().T,
    "parameter": torch.nn.Parameter,
    "negated view": lambda t: torch._neg_view(-t),
    "old protocol": BeforeVersions,
}


@pytest.mark.parametrize("form", FORMS)
def test_bfloat16(double, form):
    tensor = torch.tensor([[1.5, -2], [2.0**100, 0.25]], dtype=torch.bfloat16)
    assert double(FORMS[form](tensor)).tolist() == (tensor * 2).tolist()
    assert tensor.dtype == torch.bfloat16


def test_a_call_keeps_no_tensor_alive(double):
    memory = np.ones((3, 2), "int16")
    alive = weakref.ref(memory)
    double(torch.from_numpy(memory).view(torch.bfloat16))
    del memory
    assert alive() is None


def test_refusals_name_the_types(double):
    with pytest.raises(tw.Error, match="must be bfloat16, not uint16"):
        double(torch.ones(1, 2, dtype=torch.uint16))
    with pytest.raises(tw.Error, match="must be float32, not bfloat16"):
        as_array("x", torch.ones(1, dtype=torch.bfloat16), TensorType((1,), "float32"))
    with pytest.raises(tw.Error, match=r"must be an array of bfloat16\(n, 2\) on the CPU"):
        double(torch.ones(1, 2, dtype=torch.bfloat16, device="meta"))


def test_a_write_reaches_the_tensor_or_is_refused():
    kind = graph.Tensor((2,), "bfloat16")
    exe = tw.compile(module_of(lambda _, cache, x: graph.write(cache, x, (0,)), cache=kind, x=kind))
    cache, x = torch.zeros(2, dtype=torch.bfloat16), torch.ones(2, dtype=torch.bfloat16)
    exe(cache, x)
    assert cache.tolist() == [1, 1]
    with pytest.raises(tw.Error, match="only gives copies"):
        exe(torch._neg_view(cache), x)
