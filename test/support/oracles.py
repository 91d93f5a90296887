"""Numpy twins of the ops that numpy lacks."""

import math

import numpy as np


def erf(x):
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def gelu(x):
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def softmax(x, axis):
    exps = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return exps / exps.sum(axis, keepdims=True)


def layer_norm(x, scale, bias, epsilon):
    wide = x.astype("float64")
    centred = wide - wide.mean(-1, keepdims=True)
    return (centred / np.sqrt(wide.var(-1, keepdims=True) + epsilon) * scale + bias).astype(x.dtype)


def windows(x, fill, window, strides, dilations, before, after):
    """(*positions, *window)"""
    padded = np.pad(x, list(zip(before, after, strict=True)), constant_values=fill)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(padded, spans)
    return view[tuple(slice(None, None, step) for step in (*strides, *dilations))]


def window_max(x, **geometry):
    return windows(x, -np.inf, **geometry).max(tuple(range(x.ndim, 2 * x.ndim)))


def window_sum(x, **geometry):
    return windows(x, 0, **geometry).sum(tuple(range(x.ndim, 2 * x.ndim)))


def conv(x, w, strides, dilations, before, after, groups):
    patches = windows(
        x, 0, (1, 1, *w.shape[2:]), (1, 1, *strides), (1, 1, *dilations), (0, 0, *before), (0, 0, *after)
    )
    space = patches.shape[2 : x.ndim]
    patches = patches.reshape(len(x), groups, w.shape[1], math.prod(space), math.prod(w.shape[2:]))
    filters = w.reshape(groups, len(w) // groups, w.shape[1], -1)
    return np.einsum("ngcpk,gfck->ngfp", patches, filters).reshape(len(x), len(w), *space)
