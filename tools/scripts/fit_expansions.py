#!/usr/bin/env python3
"""Print weft/passes/expand/expand_coefficients.h: the polynomials behind the special functions.

    tools/scripts/fit_expansions.py > weft/passes/expand/expand_coefficients.h && ./dev format

Needs mpmath. Each polynomial interpolates its function at Chebyshev's nodes, and has the fewest
terms that keep its relative error under a quarter of its type's epsilon.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore

mp.mp.dps = 60
F32, F64 = 2.0**-25, 2.0**-54
Function = Callable[[Any], Any]


def erfc_factor(q: Any) -> Any:
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def erf_near(square: Any) -> Any:
    return (mp.erf(mp.sqrt(square)) / mp.sqrt(square) - 2 / mp.sqrt(mp.pi)) / square


def erf_inv_factor(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erf_inv_tail(root: Any) -> Any:
    return erf_inv_factor(root * root)


def asin_tail(square: Any) -> Any:
    return (mp.asin(mp.sqrt(square)) / mp.sqrt(square) - 1) / square


def lgamma_factor(t: Any) -> Any:
    return mp.loggamma(2 + t) / t if abs(t) > 1e-30 else 1 - mp.euler


def i1e(x: Any) -> Any:
    return mp.besseli(1, x) * mp.exp(-x)


# What the function is, and then for each fit its name, function, interval and tolerance.
GROUPS: list[tuple[str, list[tuple[str, Function, float, float, float]]]] = [
    (
        "(erf(x) / x - 2 / sqrt(pi)) / x^2, in x^2, and for the tail log(erfc(x)) + x^2.",
        [
            ("ErfNear", erf_near, 0, 1, F64),
            ("ErfTail", lambda x: mp.log(mp.erfc(x)) + x * x, 1, 6, F64),
        ],
    ),
    (
        "(1 + 2x) exp(x^2) erfc(x), in (x - 3) / (x + 3).",
        [("ErfcF32", erfc_factor, -1, 0.5625, F32), ("ErfcF64", erfc_factor, -1, 0.8125, F64)],
    ),
    (
        "erf_inv(x) / x, in w = -log(1 - x^2), and for the tails in sqrt(w).",
        [
            ("ErfInvF32", erf_inv_factor, 0, 4, F32),
            ("ErfInvTailF32", erf_inv_tail, 2, 4, F32),
            ("ErfInvF64", erf_inv_factor, 0, 4, F64),
            ("ErfInvTailF64", erf_inv_tail, 2, 3.5, F64),
            ("ErfInvFarTailF64", erf_inv_tail, 3.5, 6.125, F64),
        ],
    ),
    ("(asin(x) - x) / x^3, in x^2.", [("AsinF32", asin_tail, 0, 0.5, F32)]),
    ("lgamma(2 + t) / t.", [("Lgamma", lgamma_factor, -0.5, 0.5, F64)]),
    (
        "i1e(x) / x, and for the tail sqrt(x) i1e(x) in 8 / x.",
        [
            ("BesselNear", lambda x: i1e(x) / x, 0, 3, F64),
            ("BesselMiddle", lambda x: i1e(x) / x, 3, 8, F64),
            ("BesselTail", lambda r: mp.sqrt(8 / r) * i1e(8 / r), 0, 1, F64),
        ],
    ),
]


def fit(function: Function, low: float, high: float, tolerance: float) -> list[Any]:
    """Coefficients in the distance from the interval's centre, highest power first."""
    centre, radius = mp.mpf(low + high) / 2, mp.mpf(high - low) / 2
    probes = [radius * mp.cos(mp.pi * (k + 0.5) / 100) for k in range(100)]
    wanted = [function(centre + t) for t in probes]
    for terms in range(5, 40):
        found = mp.chebyfit(lambda t: function(centre + t), [-radius, radius], terms)
        errors = (abs(mp.polyval(found, t) / y - 1) for t, y in zip(probes, wanted, strict=True))
        if max(errors) < tolerance:
            return list(found)
    raise ArithmeticError(f"no polynomial fits [{low}, {high}]")


def main() -> None:
    print("// Written by tools/scripts/fit_expansions.py.\n")
    print("#pragma once\n")
    print("#include <span>\n\nnamespace weft::fits {\n")
    print("// A polynomial in x - centre, highest power first.")
    print("struct Fit {\n  double centre;\n  std::span<const double> coefficients;\n};")
    for comment, fits in GROUPS:
        print(f"\n// {comment}")
        for name, function, low, high, tolerance in fits:
            digits = 9 if tolerance == F32 else 17
            terms = ", ".join(f"{float(c):.{digits}g}" for c in fit(function, low, high, tolerance))
            print(f"inline constexpr double k{name}Terms[] = {{{terms}}};")
            print(f"inline constexpr Fit k{name}{{{(low + high) / 2}, k{name}Terms}};")
    print("\n}  // namespace weft::fits")


if __name__ == "__main__":
    main()
