"""Records tails.json: special functions and log tails, with their slopes, in high precision.

Run by hand; it takes a few minutes. The incomplete functions of mpmath do not converge for large
parameters, so the tails come from the textbook fraction, which is checked against them here.
"""

import decimal
import json
import math
import pathlib

import mpmath as mp


def fraction(a, b, x):
    """DLMF 8.17.22, in decimals because they are much quicker."""
    with decimal.localcontext() as context:
        context.prec = mp.mp.dps
        a, b, x = (decimal.Decimal(str(v)) for v in (a, b, x))
        c, d, total, m = 1, 0, 1, 0
        while True:
            before = total
            for term in (
                -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)),
                (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)),
            ):
                c, d = 1 + term / c, 1 / (1 + term * d)
                total *= c * d
            m += 1
            if abs(total / before - 1).scaleb(mp.mp.dps * 2 // 3) < 1:
                return mp.mpf(str(total))


def both(log_lower):
    if log_lower < -1e5:
        return log_lower, mp.mpf(0)
    return log_lower, mp.log1p(-mp.exp(log_lower))


def beta(a, b, x, y=None):
    y = 1 - x if y is None else y
    swap = x * (b + 1) > y * (a + 1)
    if swap:
        a, b, x, y = b, a, y, x
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    tails = both(a * mp.log(x) + b * mp.log(y) - log_beta - mp.log(a * fraction(a, b, x)))
    return tails[::-1] if swap else tails


def gamma(alpha, rate, x):
    b = (1 + alpha + rate * x) ** 2 * 10**30
    with mp.workdps(mp.mp.dps + 2 * int(mp.log10(b))):
        return beta(alpha, b, rate * x / b)


def student_t(df, mu, sigma, x):
    t = (x - mu) / sigma
    half = mp.mpf(0.5)
    twice = beta(df / 2, half, df / (df + t * t), t * t / (df + t * t))[0] if t else 0
    return both(twice + mp.log(half))[:: -1 if t > 0 else 1]


def normal(mu, sigma, x):
    z = (x - mu) / sigma
    return both(mp.log(mp.ncdf(-abs(z))))[:: -1 if z > 0 else 1]


def with_slopes(function, point):
    """For each of the function's results, its value and then its slope in each argument."""
    sizes = [abs(math.log10(abs(v))) for v in point if v]
    with mp.workdps(90 + int(4 * max(sizes, default=0))):
        point = [mp.mpf(v) for v in point]
        rows = [[value] for value in function(*point)]
        for i, v in enumerate(point):
            step = (abs(v) or 1) / mp.mpf(10) ** (mp.mp.dps // 3)
            moved = function(*point[:i], v + step, *point[i + 1 :])
            for row, value in zip(rows, moved, strict=True):
                row.append((value - row[0]) / step)
        return [[float(v) for v in row] for row in rows]


def around(mean, deviation, end=math.inf):
    points = (mean + k * deviation for k in (-30, -2, 0.25, 30))
    return [x for x in points if 0 < x < end]


SHAPES = [1e-8, 0.4, 1, 7, 99.5, 100, 1e12]
TAILS = {
    normal: [(0, 1, z) for z in (-1e100, -50, -30, -29.5, -1, 0, 1e-9, 8, 37)] + [(1, 2, 0)],
    student_t: [
        (df, 0, 2, x)
        for df in (1e-8, 1, 2.5, 199, 200, 1e12)
        for x in (-1e200, -60, -2.5, 0, 1e-9, 1.5, 9)
    ]
    + [(3, 1, 1e-200, 1e200), (1e40, 1, 2, -7)],
    gamma: [(a, 3, z / 3) for a in SHAPES for z in (1e-30, a + 0.9, a + 500, *around(a, a**0.5))]
    + [(200, 1, 1), (0.5, 1e-200, 1e-200), (2, 1, 1e-200), (3, 1, 1e200), (1e24, 1, 1e24 + 3e12)],
    beta: [
        (a, b, x)
        for i, a in enumerate(SHAPES)
        for b in SHAPES[i:]
        for x in (1e-30, 0.7, *around(a / (a + b), (a * b / (a + b + 1)) ** 0.5 / (a + b), 1))
    ]
    + [(200, 3, 0.01), (1e12, 2.5, 1 - 5e-12), (1e12, 1e-8, 1 - 1e-13), (2, 1e200, 5e-200)],
}

POSITIVE = [1e-8, 0.3, 1.4616321449683622, 2.5, 9.9, 10, 1e12]
PAIRS = [(x, h) for x in (1e-8, 0.7, 12, 1e12) for h in (1e-9, 0.5, 30, 1e12)]
STEPS = [*PAIRS, (3, -2.5), (3, -1e-9), (1e12, -0.5), (1e12, 1 - 1e12)]
FUNCTIONS = {
    "lgamma": (lambda x: mp.loggamma(x).real, [(x,) for x in (*POSITIVE, -0.5, -20.25)]),
    "digamma": (mp.digamma, [(x,) for x in (*POSITIVE, -0.5, -20.25)]),
    "erf": (mp.erf, [(-3,), (0,), (1e-20,), (0.5,)]),
    "erfc": (mp.erfc, [(-3,), (0,), (0.5,), (25,)]),
    "stirling_error": (
        lambda x: mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
        [(x,) for x in POSITIVE],
    ),
    "lbeta": (lambda a, b: mp.log(mp.beta(a, b)), PAIRS),
    "xlogy": (lambda x, y: x * mp.log(y), [(0, 2), (-3, 0.25), (2, 1e-100)]),
    "log_gamma_ratio": (lambda x, h: mp.loggamma(x + h) - mp.loggamma(x), STEPS),
    "digamma_difference": (lambda x, h: mp.digamma(x + h) - mp.digamma(x), STEPS),
}


def check_fraction():
    with mp.workdps(60):
        a, b, x = mp.mpf(2.5), mp.mpf(7.25), mp.mpf(0.375)
        assert abs(mp.exp(beta(a, b, x)[0]) - mp.betainc(a, b, 0, x, regularized=True)) < 1e-25
        assert abs(mp.exp(gamma(a, b, x)[1]) - mp.gammainc(a, b * x, regularized=True)) < 1e-25


def main():
    check_fraction()
    ops = {}

    def add(name, point, results):
        ops.setdefault(name, []).append([*point, *(float(f"{v:.13g}") for v in results)])

    for function, points in TAILS.items():
        for point in points:
            lower, upper = with_slopes(function, point)
            add(f"{function.__name__}_log_cdf", point, lower)
            add(f"{function.__name__}_log_survival", point, upper)
    for name, (function, points) in FUNCTIONS.items():
        for point in points:
            add(name, point, with_slopes(lambda *v, f=function: [f(*v)], point)[0])
    lines = (
        f'"{name}":[\n' + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "]"
        for name, rows in ops.items()
    )
    pathlib.Path(__file__).with_name("tails.json").write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    main()
