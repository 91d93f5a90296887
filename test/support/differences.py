"""Checks gradients against central differences."""

import numpy as np

import tilewright as tw

STEP = 1e-6


def differences(function, arrays, name):
    """The gradient of `function(arrays)` by the array of that name, element by element."""
    found = np.empty(arrays[name].shape)
    for index in np.ndindex(found.shape):
        step = np.zeros(found.shape)
        step[index] = STEP
        ahead, behind = (function({**arrays, name: arrays[name] + side}) for side in (step, -step))
        found[index] = (ahead - behind) / (2 * STEP)
    return found


def assert_close(actual, expected, what=""):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7, equal_nan=False, err_msg=what)


def check_gradient(module, wrt, *cases, value=None):
    """Each case is a dict of inputs. `value` gives the result from them, in numpy."""
    exe = tw.compile(tw.gradient(module, wrt), threads=1)
    for arrays in cases:
        result, *gradients = exe(**arrays)
        if value is not None:
            np.testing.assert_allclose(result, value(**arrays), rtol=1e-10)
        for name, gradient in zip(wrt, gradients, strict=True):
            assert_close(gradient, differences(lambda given: exe(**given)[0].item(), arrays, name), name)
    return exe


def check_second_order(module, name, **arrays):
    """By a scalar input. The first gradient goes through its text."""
    first = tw.gradient(module, [name])
    exe = tw.compile(tw.gradient(tw.parse(str(first)), [name], of=1), threads=1)
    assert_close(exe(**arrays)[2], differences(lambda given: exe(**given)[1], arrays, name))
