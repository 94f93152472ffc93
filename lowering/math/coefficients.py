"""Derives the polynomials and constants in src/coefficients.rs.

Run `python coefficients.py > src/coefficients.rs` in this folder. It needs mpmath.
"""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any
Function = Callable[[Real], Real]

SINGLE, DOUBLE = 24, 53
GRID_POINTS = 300
EXCHANGES = 40
REFITTED_TERMS = 3
TWO_OVER_PI_CHUNKS, CHUNK_BITS = 25, 48


@dataclass
class Fit:
    """Polynomials that minimise the greatest `weight * |polynomial - target|` on an interval."""

    name: str
    doc: str
    target: Function
    weight: Function
    interval: tuple[float, float]
    single_terms: int
    double_terms: int


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The positions of `count` peaks of alternating sign, the greatest among them."""
    peaks: list[int] = []
    for i, error in enumerate(errors):
        if not peaks or (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        sizes = [abs(errors[peak]) for peak in peaks]
        least = sizes.index(min(sizes))
        if len(peaks) == count + 1 or least in (0, len(peaks) - 1):
            del peaks[0 if sizes[0] < sizes[-1] else -1]
        else:
            first = least - 1 if sizes[least - 1] < sizes[least + 1] else least
            del peaks[first : first + 2]
    return peaks


def remez(xs: list[Real], ys: list[Real], weights: list[Real], terms: int) -> list[Real]:
    """The weighted minimax polynomial on a grid, constant term first."""
    reference = [i * (len(xs) - 1) // terms for i in range(terms + 1)]
    for _ in range(EXCHANGES):
        rows = [
            [xs[i] ** power for power in range(terms)] + [(-1) ** row / weights[i]]
            for row, i in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [ys[i] for i in reference])
        errors = [
            w * (mp.polyval(coefficients[::-1], x) - y)
            for x, y, w in zip(xs, ys, weights, strict=True)
        ]
        if max(map(abs, errors)) < 1.02 * abs(level):
            return coefficients
        reference = alternating_peaks(errors, terms + 1)
    raise ArithmeticError("the exchange does not converge")


def polynomials(fit: Fit) -> Iterator[tuple[list[Real], Real]]:
    """The coefficients and the error for each precision.

    The first terms are rounded one at a time, and the others fitted again to make up for it.
    """
    low, high = map(mp.mpf, fit.interval)
    angles = [(i + 0.5) / GRID_POINTS for i in range(GRID_POINTS)]
    xs = [(low + high) / 2 - (high - low) / 2 * mp.cospi(angle) for angle in angles]
    targets, scales = [fit.target(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    for terms, bits in ((fit.single_terms, SINGLE), (fit.double_terms, DOUBLE)):
        fixed: list[Real] = []
        ys, weights = targets, scales
        while len(fixed) < terms:
            free = [rounded(c, bits) for c in remez(xs, ys, weights, terms - len(fixed))]
            fixed += free[:1] if len(fixed) < REFITTED_TERMS else free
            ys = [(y - free[0]) / x for x, y in zip(xs, ys, strict=True)]
            weights = [w * abs(x) for x, w in zip(xs, weights, strict=True)]
        errors = (
            w * abs(mp.polyval(fixed[::-1], x) - y)
            for x, y, w in zip(xs, targets, scales, strict=True)
        )
        yield fixed, max(errors, default=0) if fixed else 0


def odd_tail(function: Function) -> Function:
    """`P` such that `function(x) = x + x^3 P(x^2)`."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def per_ulp(value: Real) -> Real:
    """Turns an error in a value between 1/2 and 2 into a multiple of its last place."""
    return 1 if value < 1 else 0.5


def elementary_fits() -> Iterator[Fit]:
    yield Fit(
        "EXP2",
        "`2^f = 1 + f P(f)` for `|f| <= 1/2`.",
        lambda f: (2**f - 1) / f,
        lambda f: f * per_ulp(2**f),
        (-0.5, 0.5),
        5,
        11,
    )
    yield Fit(
        "EXP2_ABOVE",
        "As [`EXP2`], for `0 <= f <= 1`.",
        lambda f: (2**f - 1) / f,
        # Rounding adds more error as f grows. At the end the result must round to exactly 2.
        lambda f: f / (1.5 - 0.8 * f if f < 0.995 else 0.4),
        (0, 1),
        5,
        11,
    )
    yield Fit(
        "EXP2_SHORT",
        "As [`EXP2`], for a result that is then rounded to f32.",
        lambda f: (2**f - 1) / f,
        lambda f: f / 2**f,
        (-0.5, 0.5),
        0,
        7,
    )
    yield Fit(
        "EXP",
        "`e^r = 1 + r P(r)` for `|r| <= ln(2)/2`.",
        lambda r: mp.expm1(r) / r,
        lambda r: r * per_ulp(mp.exp(r)),
        (-0.3467, 0.3467),
        5,
        11,
    )
    yield Fit(
        "EXPM1",
        "`e^r = 1 + r + r^2 P(r)` for `|r| <= ln(2)/2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.3467, 0.3467),
        5,
        11,
    )
    yield Fit(
        "LOG1P",
        "`ln(1 + f) = f + f^2 P(f)` for `1 + f` between `sqrt(1/2)` and `sqrt(2)`.",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        (-0.293, 0.4143),
        8,
        0,
    )
    for name, doc, terms in (
        ("ATANH", "`2 atanh(s) = 2s + s^3 P(s^2)` for `|s| <= 0.1716`.", 7),
        ("ATANH_SHORT", "As [`ATANH`], for a result that is then rounded to f32.", 4),
    ):
        yield Fit(name, doc, lambda z: 2 * odd_tail(mp.atanh)(z), abs, (0, 0.02945), 0, terms)
    yield Fit(
        "ATANH_TAIL",
        "`atanh(s) = s + s^3/3 + s^5/5 + s^7 P(s^2)` for `|s| <= 0.1716`.",
        lambda z: (odd_tail(mp.atanh)(z) - mp.mpf(1) / 3 - z / 5) / z**2,
        lambda z: z**3,
        (0, 0.02945),
        0,
        7,
    )
    yield Fit(
        "SIN",
        "`sin(r) = r + r^3 P(r^2)` for `|r| <= 0.79`.",
        odd_tail(mp.sin),
        abs,
        (0, 0.625),
        3,
        6,
    )
    yield Fit(
        "COS",
        "`cos(r) = 1 - r^2/2 + r^4 P(r^2)` for `|r| <= 0.79`.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2,
        (0, 0.625),
        3,
        6,
    )
    yield Fit(
        "ATAN",
        "`atan(a) = a + a^3 P(a^2)` for `|a| <= 1/2`.",
        odd_tail(mp.atan),
        abs,
        (0, 0.25),
        5,
        12,
    )
    yield Fit(
        "ERF_NEAR",
        "`erf(x) = x + x P(x^2)` for `|x| <= 1`.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: 1,
        (0, 1),
        7,
        13,
    )
    yield Fit(
        "ERF_FAR",
        "`erfc(1 + u) = 2^P(u)` for `0 <= u <= 5`, with a small absolute error.",
        lambda u: mp.log(mp.erfc(1 + u), 2),
        lambda u: mp.erfc(1 + min(u, 4.5)),
        (0, 5),
        0,
        19,
    )
    yield Fit(
        "ERF_FAR_SINGLE",
        "As [`ERF_FAR`], for `0 <= u <= 3`.",
        lambda u: mp.log(mp.erfc(1 + u), 2),
        lambda u: mp.erfc(1 + u),
        (0, 3),
        7,
        0,
    )


def relative(name: str, doc: str, target: Function, *rest: Any) -> Fit:
    """A fit with the least relative error."""
    return Fit(name, doc, target, lambda x: 1 / target(x), *rest)


def erfc_factor(t: Real) -> Real:
    w = t + 0.5
    x = 2 / w - 2
    return mp.erfc(x) * mp.exp(x * x) / w


def erf_inv_factor(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def stirling_tail(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def digamma_tail(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.digamma(x) - mp.log(x) + 0.5 / x) / z


def bessel_factor(t: Real) -> Real:
    x = 16 / (t + 1)
    return mp.besseli(1, x) * mp.exp(-x) * mp.sqrt(x)


def digamma_root() -> Real:
    return mp.findroot(mp.digamma, 1.46)


def special_fits() -> Iterator[Fit]:
    doc = "`asin(x) = x + x^3 P(x^2)` for `|x| <= 1/2`."
    yield Fit("ASIN", doc, odd_tail(mp.asin), abs, (0, 0.25), 5, 12)
    doc = "`erfc(x) = exp(-x^2) w P(w - 1/2)` with `w = 2 / (2 + x)`, for `0 <= x <= 28`."
    yield relative("ERFC", doc, erfc_factor, (-0.434, 0.5), 11, 25)
    doc = "`erf_inv(x) = x P(w - 3.125)` with `w = -ln(1 - x^2)`, for `w <= 6.25`."
    yield relative("ERF_INV", doc, lambda t: erf_inv_factor(t + 3.125), (-3.125, 3.125), 11, 24)
    doc = "`erf_inv(x) = x P(sqrt(w) - 3.25)` for `6.25 <= w <= 16`."
    yield relative(
        "ERF_INV_TAIL", doc, lambda t: erf_inv_factor((t + 3.25) ** 2), (-0.75, 0.75), 8, 20
    )
    doc = "`erf_inv(x) = x P(sqrt(w) - 5)` for `16 <= w <= 36.1`."
    yield relative("ERF_INV_END", doc, lambda t: erf_inv_factor((t + 5) ** 2), (-1, 1.01), 0, 18)
    doc = "`lgamma(2 + t) = t P(t)` for `|t| <= 1/2`."
    yield relative("LGAMMA", doc, lambda t: mp.loggamma(2 + t) / t, (-0.5, 0.5), 0, 18)
    doc = "`lgamma(x) = (x - 1/2) ln(x) - x + ln(2 pi)/2 + P(1/x^2) / x` for `x >= 7.5`."
    yield Fit("STIRLING", doc, stirling_tail, mp.sqrt, (0, 7.5**-2), 0, 6)
    root = digamma_root()
    yield relative(
        "DIGAMMA",
        "`digamma(x) = (x - root) P(x - 3/2) / x` for `1 <= x <= 2`.",
        lambda t: mp.digamma(t + 1.5) * (t + 1.5) / (t + 1.5 - root),
        (-0.5, 0.5),
        0,
        17,
    )
    doc = "`digamma(x) = ln(x) - 1/(2x) + P(1/x^2) / x^2` for `x >= 8`."
    yield Fit("DIGAMMA_TAIL", doc, digamma_tail, abs, (0, 1 / 64), 0, 6)
    yield relative(
        "BESSEL_I1",
        "`I1(x) = x P(x^2)` for `|x| <= 8`.",
        lambda z: mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z),
        (0, 64),
        0,
        15,
    )
    doc = "`I1(x) = exp(x) P(16/x - 1) / sqrt(x)` for `x >= 8`."
    yield relative("BESSEL_I1_TAIL", doc, bessel_factor, (-1, 1), 0, 24)


def array(items: list[str], indent: str) -> str:
    """A Rust array in full lines, where rustfmt would take one for each number."""
    inner = indent + "    "
    text = textwrap.fill(", ".join(items), 100, initial_indent=inner, subsequent_indent=inner)
    return f"[\n{text}\n{indent}]" if items else "[]"


def table(name: str, doc: str, single: list[Real], double: list[Real]) -> str:
    lists = [array([repr(float(value)) for value in row], "    ") for row in (single, double)]
    fields = f"    single: &{lists[0]},\n    double: &{lists[1]},\n"
    return f"/// {doc}\npub(crate) const {name}: Table = Table {{\n{fields}}};\n"


def parts(value: Real, bits: int) -> list[Real]:
    """Three floats whose sum is nearest to `value`."""
    terms: list[Real] = []
    for _ in range(3):
        terms.append(rounded(value - sum(terms), bits))
    return terms


def main() -> None:
    mp.prec = 320
    print("//! Polynomials, constant term first, and constants. Written by `coefficients.py`.")
    print("#![allow(clippy::approx_constant)]\n\nuse crate::value::Table;\n")
    for fit in (*elementary_fits(), *special_fits()):
        (single, single_error), (double, double_error) = polynomials(fit)
        errors = " and ".join(f"{float(e):.1e}" for e in (single_error, double_error) if e)
        print(table(fit.name, f"{fit.doc}\n/// Weighted error: {errors}.", single, double))
    for name, text, value in (
        ("LN_2", "`ln(2)`", mp.ln2),
        ("HALF_PI", "`pi/2`", mp.pi / 2),
        ("DIGAMMA_ROOT", "The positive root of digamma", digamma_root()),
    ):
        doc = f"{text}, as a sum of floats."
        print(table(name, doc, parts(value, SINGLE), parts(value, DOUBLE)))
    ratios = [mp.bernoulli(2 * k) / mp.factorial(2 * k) for k in range(1, 13)]
    print(table("EULER_MACLAURIN", "The Bernoulli numbers `B(2k) / (2k)!`.", [], ratios))
    with mp.workprec(CHUNK_BITS * (TWO_OVER_PI_CHUNKS + 1)):
        scaled = (mp.ldexp(2 / mp.pi, CHUNK_BITS * (i + 1)) for i in range(TWO_OVER_PI_CHUNKS))
        chunks = array([f"{int(value) % 2**CHUNK_BITS:#014x}" for value in scaled], "")
    print(f"/// The bits of `2/pi`, {CHUNK_BITS} at a time.")
    print(f"pub(crate) const TWO_OVER_PI: [u64; {TWO_OVER_PI_CHUNKS}] = {chunks};")


if __name__ == "__main__":
    main()
