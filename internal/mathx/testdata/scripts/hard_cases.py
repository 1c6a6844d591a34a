"""Prints arguments on which Go's math package is too inexact to judge by, with their values. It needs mpmath.

Run in internal/mathx: python testdata/scripts/hard_cases.py > testdata/hard_cases.txt
"""

import math
import random

from mpmath import mp  # type: ignore

mp.prec = 1400


def nearest_to_quadrant(bits: int, exponent: int) -> float:
    """The multiple of 2**exponent, by an integer of so many bits, that lies nearest to a multiple of pi/2."""
    rest = mp.frac(mp.ldexp(2 / mp.pi, exponent))
    previous, best = 0, 1  # denominators of the continued fraction's convergents
    while (following := int(1 / rest) * best + previous) < 2**bits:
        previous, best, rest = best, following, mp.frac(1 / rest)
    return math.ldexp(best, exponent)


def main() -> None:
    print("# function, width, arguments, value")
    for width, bits, exponents in [(32, 24, range(-23, 105)), (64, 53, [*range(-52, 60, 2), *range(60, 972, 11), 971])]:
        for x in sorted({nearest_to_quadrant(bits, exponent) for exponent in exponents}):
            print("Sin", width, x, float(mp.sin(x)))
            print("Cos", width, x, float(mp.cos(x)))
            print("Tan", width, x, float(mp.tan(x)))
    rng = random.Random(1)
    for _ in range(150):
        x = 1 + rng.uniform(-0.3, 0.42) * 2.0 ** -rng.choice([0, 0, rng.randrange(45)])
        y = rng.uniform(-708, 709) / float(mp.log(x))
        print("Pow", 64, x, y, float(mp.power(x, y)))
    for x in (709.5, 709.78, 709.782712893384):
        print("Exp", 64, x, float(mp.exp(x)))


if __name__ == "__main__":
    main()
