"""Fits the polynomials of passes/kernel/expand_math.py and prints them: `python tools/fit_math.py`.

Each fit minimises the largest relative error of the function that the polynomial is a part of. The
coefficients are rounded to float32 one at a time, lowest first, and the rest fitted again to make up for it.
"""

import math

import numpy as np

LN2 = math.log(2)
# Range reduction rounds, so an argument can land a little outside its interval.
SLACK = 1e-4


def nodes(low, high, count=2000):
    """Chebyshev nodes, which crowd at the ends as a fit's extrema do."""
    return low + (high - low) * (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2


def minimax(basis, goal, rounds=2000):
    """The c that minimises max |basis @ c - goal|, by Lawson's reweighted least squares."""
    orthonormal, triangle = np.linalg.qr(basis)
    weights = np.ones(len(goal))
    for _ in range(rounds):
        weighted = orthonormal.T * weights
        solution = np.linalg.solve(weighted @ orthonormal, weighted @ goal)
        weights *= np.abs(orthonormal @ solution - goal)
        weights = weights / weights.sum() + 1e-15
    return np.linalg.solve(triangle, solution)


def fit(name, x, values, sensitivity, terms):
    """Print the P nearest to `values`, where an error of 1 in P(x) is one of `sensitivity` in the result."""
    basis = np.vander(x, terms, increasing=True) * sensitivity[:, None]
    residual = values * sensitivity
    coefficients = []
    for power in range(terms):
        coefficients.append(np.float32(minimax(basis[:, power:], residual)[0]))
        residual = residual - basis[:, power] * coefficients[-1]
    print(f"# Relative error {np.abs(residual).max():.1e}.")
    print(f"{name} = ({', '.join(map(str, coefficients))})")


def fit_exp():
    """exp(r) = 1 + r P(r)"""
    r = nodes(-SLACK, LN2 + SLACK)
    fit("_EXP", r, np.expm1(r) / r, r / np.exp(r), terms=6)


def fit_expm1():
    """exp(r) - 1 = r + r^2 P(r)"""
    r = nodes(-LN2 / 2 - SLACK, LN2 / 2 + SLACK)
    fit("_EXPM1", r, (np.expm1(r) - r) / r**2, r**2 / np.expm1(r), terms=5)


def fit_log1p():
    """log(1 + f) = f + f^2 P(f)"""
    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("_LOG1P", f, (np.log1p(f) - f) / f**2, f**2 / np.log1p(f), terms=8)


def fit_erf():
    """erf(x) = 1 - (1 + x P(x))^-8. The sensitivity is to first order."""
    x = nodes(0, 3.9)
    erf, erfc = np.vectorize(math.erf)(x), np.vectorize(math.erfc)(x)
    u = np.expm1(-np.log(erfc) / 8)
    fit("_ERF", x, u / x, 8 * x * erfc / (1 + u) / erf, terms=8)


if __name__ == "__main__":
    fit_exp()
    fit_expm1()
    fit_log1p()
    fit_erf()
