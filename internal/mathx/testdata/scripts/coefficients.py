"""Derives the constants of package mathx and prints them as Go. It needs mpmath.

Run in internal/mathx: python testdata/scripts/coefficients.py | gofmt > coefficients.go

Every fit is a weighted minimax fit by Lawson's method: least squares, reweighted towards the worst points. The
coefficients are rounded to the type one at a time, and those still free are fitted again to absorb the rounding.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mpmath import mp  # type: ignore

Real = Any  # an mpmath number
Curve = Callable[[Real], Real]

mp.dps = 100
NARROW, WIDE = 24, 53  # significant bits of float32 and float64
POINTS = 160
HALF_LN2 = 0.3467  # a little over ln(2)/2, since the multiple of ln 2 comes from a rounded product


@dataclass
class Fit:
    """Asks for P/Q close to curve on [low, high], with Q(0) = 1."""

    curve: Curve
    low: float
    high: float
    degree: int
    denominator_degree: int = 0
    pinned: dict[int, Real] = field(default_factory=dict)  # coefficients of P that are given
    weight: Curve | None = None  # turns an error of P/Q into one of the whole function; relative error by default
    skew: float = 1  # above 1, moves the sample points towards low


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def polynomial(coefficients: Sequence[Real], x: Real) -> Real:
    return mp.fsum(c * x**i for i, c in enumerate(coefficients))


def least_squares(columns: list[list[Real]], target: list[Real]) -> list[Real]:
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    return list(mp.lu_solve(gram, mp.matrix([mp.fdot(a, target) for a in columns])))


def solve(fit: Fit, bits: int) -> tuple[list[Real], list[Real], Real]:
    """Returns the coefficients of P and Q, lowest power first, and the largest weighted error."""
    nodes = [(1 - mp.cospi(mp.mpf(i + 0.25) / (POINTS - 0.5))) / 2 for i in range(POINTS)]
    xs = [fit.low + (fit.high - fit.low) * node**fit.skew for node in nodes]
    ys = [fit.curve(x) for x in xs]
    weights = [abs(fit.weight(x) if fit.weight else 1 / y) for x, y in zip(xs, ys)]

    # P - curve*Q is linear in the coefficients. Dividing it by the previous Q makes it the true error in the limit.
    p, q = [mp.zero] * (fit.degree + 1), [mp.one] + [mp.zero] * fit.denominator_degree
    for power, value in fit.pinned.items():
        p[power] = rounded(mp.mpf(value), bits)
    free = [(p, i, [x**i for x in xs]) for i in range(len(p)) if i not in fit.pinned]
    free += [(q, i, [-y * x**i for x, y in zip(xs, ys)]) for i in range(1, len(q))]
    free.sort(key=lambda unknown: unknown[1])
    emphasis = [mp.one] * POINTS

    def errors() -> list[Real]:
        return [abs(polynomial(p, x) / polynomial(q, x) - y) * w for x, y, w in zip(xs, ys, weights)]

    def refit() -> None:
        scales = [mp.sqrt(e) * w / polynomial(q, x) for x, w, e in zip(xs, weights, emphasis)]
        target = [s * (y * polynomial(q, x) - polynomial(p, x)) for x, y, s in zip(xs, ys, scales)]
        columns = [[s * b for s, b in zip(scales, basis)] for _, _, basis in free]
        for (owner, power, _), step in zip(free, least_squares(columns, target)):
            owner[power] += step

    def improve(rounds: int) -> None:
        for _ in range(rounds):
            refit()
            products = [e * error for e, error in zip(emphasis, errors())]
            largest = max(products)
            emphasis[:] = [max(product / largest, 1e-4) for product in products]

    for _ in range(5):  # lets Q settle before any point is emphasised
        refit()
    improve(25)
    while free:
        owner, power, _ = free.pop(0)
        owner[power] = rounded(owner[power], bits)
        improve(3 if free else 0)
    return p, q, max(errors())


def expm1_tail(degree: int) -> Fit:
    return Fit(lambda r: (mp.expm1(r) - r) / r**2, -HALF_LN2, HALF_LN2, degree, weight=lambda r: r**2 / mp.expm1(r))


def decay(high: float, degree: int) -> Fit:
    return Fit(lambda r: mp.exp(-r), -HALF_LN2, high, degree, pinned={0: 1})


def tanh_kernel(degree: int) -> Fit:
    return Fit(lambda z: -mp.sqrt(z) * mp.coth(mp.sqrt(z)) / 2, 0, (HALF_LN2 / 2) ** 2, degree, pinned={0: -0.5})


def odd_tail(function: Curve, limit: float, degree: int) -> Fit:
    """function(x) = slope*x + x**3 * P(x**2) for |x| up to limit."""
    slope = mp.nint(mp.diff(function, 0))
    return Fit(
        lambda z: (function(mp.sqrt(z)) - slope * mp.sqrt(z)) / z**1.5,
        0,
        limit**2,
        degree,
        weight=lambda z: z**1.5 / function(mp.sqrt(z)),
    )


def log_tail(degree: int) -> Fit:
    return odd_tail(lambda s: 2 * mp.atanh(s), 0.1716, degree)


def cosine(degree: int) -> Fit:
    return Fit(lambda z: mp.cos(mp.sqrt(z)), 0, 0.787**2, degree, pinned={0: 1})


def erf_ratio(limit: float, degree: int, denominator_degree: int) -> Fit:
    return Fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z), 0, limit**2, degree, denominator_degree)


def scaled_erfc(limit: float, degree: int) -> Fit:
    return Fit(lambda a: mp.erfc(a) * mp.exp(a * a), 0, limit, degree, degree + 1, pinned={0: 1}, skew=2)


def gelu_root() -> Fit:
    # The weight's floor keeps the far end close enough to zero for the fourth power to vanish beside 1/2.
    return Fit(lambda x: mp.ncdf(x) ** 0.25, -5.6, 0, 8, weight=lambda x: 4 * mp.ncdf(x) ** 0.75 + 5e-6)


# Name, what the table approximates, and its fits for float32 and float64.
TABLES: list[tuple[str, str, Fit | None, Fit | None]] = [
    ("expKernel", "exp(r) for r in [-ln(2)/2, ln(2)]", Fit(mp.exp, -HALF_LN2, 0.6932, 6, pinned={0: 1}), None),
    ("expm1Tail", "(exp(r) - 1 - r) / r² for |r| <= ln(2)/2", expm1_tail(5), expm1_tail(10)),
    ("logisticKernel", "exp(-r) for |r| <= ln(2)/2", decay(HALF_LN2, 5), None),
    ("tanhKernel", "-r*coth(r)/2, in r², for |r| <= ln(2)/4", tanh_kernel(2), tanh_kernel(5)),
    ("logTail", "(2*atanh(s) - 2s) / s³, in s², for |s| <= 3 - 2*sqrt(2)", log_tail(2), log_tail(6)),
    ("erfKernel", "erf(x)/x, in x², for |x| <= 4 (float32) or 1", erf_ratio(4, 5, 5), erf_ratio(1, 11, 0)),
    ("gaussKernel", "exp(-r) for r from -ln(2)/2 to a little over ln(2)/2", decay(0.42, 5), decay(HALF_LN2, 11)),
    ("scaledErfc", "erfc(a)*exp(a²) from 0 to 9.38 (float32) or 27.3", scaled_erfc(9.38, 4), scaled_erfc(27.3, 9)),
    ("geluRoot", "the fourth root of the normal distribution function on [-5.6, 0]", gelu_root(), None),
    ("sinTail", "(sin(r) - r) / r³, in r², for |r| <= pi/4", odd_tail(mp.sin, 0.787, 2), odd_tail(mp.sin, 0.787, 5)),
    ("cosKernel", "cos(r), in r², for |r| <= pi/4", cosine(4), cosine(7)),
    ("atanTail", "(atan(t) - t) / t³, in t², for |t| <= 1", odd_tail(mp.atan, 1, 7), odd_tail(mp.atan, 1, 19)),
]


def two_over_pi_digits(bits: int, count: int) -> list[int]:
    """Signed digits in base 2**bits, starting two places above the units."""
    digits = []
    with mp.workprec(bits * (count + 4)):
        rest = mp.ldexp(2 / mp.pi, -2 * bits)
        for _ in range(count):
            digits.append(int(mp.nint(rest)))
            rest = mp.ldexp(rest - digits[-1], bits)
    return digits


def go_slice(name: str, values: Sequence[str], per_line: int) -> str:
    lines = [", ".join(values[i : i + per_line]) + "," for i in range(0, len(values), per_line)]
    return "\n".join([f"{name}: []float64{{", *lines, "},"])


def go_fit(name: str, fit: Fit, bits: int) -> str:
    p, q, error = solve(fit, bits)
    digits = math.ceil(bits * math.log10(2)) + 1
    parts = [f"{name}: rational{{ // error {float(error):.1e}"]
    for label, coefficients in [("numerator", p), ("denominator", q)]:
        if len(coefficients) > 1:
            parts.append(go_slice(label, [f"{float(c):.{digits}g}" for c in coefficients], 4))
    return "\n".join([*parts, "},"])


def main() -> None:
    print("// Code generated by testdata/scripts/coefficients.py. DO NOT EDIT.\n\npackage mathx")
    for name, meaning, narrow, wide in TABLES:
        print(f"\n// {name} approximates {meaning}.\nvar {name} = byWidth[rational]{{")
        for label, fit, bits in [("narrow", narrow, NARROW), ("wide", wide, WIDE)]:
            if fit:
                print(go_fit(label, fit, bits))
        print("}")
    print("\n// twoOverPi holds the signed digits of 2/pi in base 2**12 (float32) or 2**26.")
    print("// They start two places above the units, and go on as far as the largest float needs.")
    print("var twoOverPi = byWidth[[]float64]{")
    for label, bits, count in [("narrow", 12, 19), ("wide", 26, 48)]:
        print(go_slice(label, [str(digit) for digit in two_over_pi_digits(bits, count)], 10))
    print("}")


if __name__ == "__main__":
    main()
