"""Records vectors.json: the families of vectors and matrices, from their textbook formulas."""

import copy
import math
import random

import mpmath as mp
from recording import case, save

mp.mp.dps = 120
INF, NAN = math.inf, math.nan
DIRICHLET, COUNTS = "Dirichlet", "DirichletMultinomial"
DIAG, FULL, WISHART = "MultivariateNormalDiag", "MultivariateNormalFull", "WishartFull"


def each(f, x):
    return [each(f, item) for item in x] if isinstance(x, list) else f(x)


def places(x, at=()):
    return [places(y, (*at, i)) for i, y in enumerate(x)] if isinstance(x, list) else at


def log_beta(alpha):
    return sum(map(mp.loggamma, alpha)) - mp.loggamma(sum(alpha))


def dirichlet(alpha, x):
    total, k = sum(alpha), len(alpha)
    return {
        "log_prob": lambda: sum((a - 1) * mp.log(y) for a, y in zip(alpha, x, strict=True))
        - log_beta(alpha),
        "mean": lambda: [a / total for a in alpha],
        "variance": lambda: [a * (total - a) / total**2 / (total + 1) for a in alpha],
        "mode": lambda: [(a - 1) / (total - k) if min(alpha) > 1 else NAN for a in alpha],
        "entropy": lambda: (
            log_beta(alpha)
            + (total - k) * mp.psi(0, total)
            - sum((a - 1) * mp.psi(0, a) for a in alpha)
        ),
    }


def counts(n, alpha, x):
    total = sum(alpha)
    ways = mp.loggamma(n + 1) - sum(mp.loggamma(y + 1) for y in x)
    return {
        "log_prob": lambda: ways
        + log_beta([a + y for a, y in zip(alpha, x, strict=True)])
        - log_beta(alpha),
        "mean": lambda: [n * a / total for a in alpha],
        "variance": lambda: [
            n * a * (total - a) / total**2 * (n + total) / (1 + total) for a in alpha
        ],
    }


def mirrored(rows):
    k = range(len(rows))
    return mp.matrix([[rows[max(i, j)][min(i, j)] for j in k] for i in k])


def full(mu, sigma, x):
    s, away = mirrored(sigma), mp.matrix(x) - mp.matrix(mu)
    log_det = mp.log(mp.det(2 * mp.pi * s))
    return {
        "log_prob": lambda: -((away.T * s**-1 * away)[0] + log_det) / 2,
        "mean": lambda: mu,
        "variance": lambda: [s[i, i] for i in range(s.rows)],
        "mode": lambda: mu,
        "entropy": lambda: (s.rows + log_det) / 2,
    }


def diag(mu, diag_stdev, x):
    return full(mu, mp.diag([s * s for s in diag_stdev]).tolist(), x)


def wishart(df, scale, x):
    s, x, k = mirrored(scale), mirrored(x), len(scale)
    halves, r = [(df - i) / 2 for i in range(k)], range(k)
    log_det = mp.log(mp.det(2 * s))
    norm = df / 2 * log_det + k * (k - 1) * mp.log(mp.pi) / 4 + sum(map(mp.loggamma, halves))
    power, trace = (df - k - 1) / 2, sum((s**-1 * x)[i, i] for i in r)
    return {
        "log_prob": lambda: power * mp.log(mp.det(x)) - trace / 2 - norm,
        "mean": lambda: (df * s).tolist(),
        "variance": lambda: [[df * (s[i, j] ** 2 + s[i, i] * s[j, j]) for j in r] for i in r],
        "mode": lambda: each(lambda v: 2 * power * v if power >= 0 else NAN, s.tolist()),
        "entropy": lambda: norm
        - power * (log_det + sum(mp.psi(0, h) for h in halves))
        + df * k / 2,
    }


FORMULAS = {DIRICHLET: dirichlet, COUNTS: counts, DIAG: diag, FULL: full, WISHART: wishart}


def settled(number):
    """Without what is left of terms that cancel exactly."""
    return 0 if abs(number) < 1e-55 else number


def gradient(family, inputs, method, name):
    def slope(place):
        ends = []
        for side in 1, -1:
            moved = copy.deepcopy(inputs)
            *path, last = name, *place
            row = moved
            for key in path:
                row = row[key]
            step = (abs(row[last]) or 1) * mp.mpf(10) ** -30
            row[last] += side * step
            ends.append(FORMULAS[family](**moved)[method]())
        return settled((ends[0] - ends[1]) / (2 * step))

    return each(slope, places(inputs[name]))


def record(family, params, x, *, methods=None, slopes=True, single=False):
    inputs = {name: each(mp.mpf, value) for name, value in (params | {"x": x}).items()}
    formulas = FORMULAS[family](**inputs)
    formulas["stddev"] = lambda: each(mp.sqrt, formulas["variance"]())
    for method in methods or formulas:
        at = x if method == "log_prob" else None
        case(family, params, method, x=at, expect=each(settled, formulas[method]()), single=single)
        names = {"log_prob": list(inputs), "entropy": sorted(set(params) - {"mu"})}.get(method, [])
        for name in names if slopes else []:
            expect = gradient(family, inputs, method, name)
            case(family, params, method, x=at, wrt=name, expect=expect, single=single)


def near_mean(rng, alpha):
    draws = [max(rng.gammavariate(a, 1), 1e-200) for a in alpha]
    return [x / sum(draws) for x in draws]


def likely_counts(rng, n, alpha):
    shares = near_mean(rng, alpha)
    return [max(0, round(rng.gauss(n * p, math.sqrt(n * p)))) for p in shares]


def covariance(rng, k, size):
    root = [[rng.gauss(0, 1) for _ in range(k + 3)] for _ in range(k)]
    return [[size * sum(x * y for x, y in zip(a, b, strict=True)) for b in root] for a in root]


def near_wishart_mean(rng, df, scale):
    t = mp.matrix(len(scale))
    for i in range(t.rows):
        for j in range(i + 1):
            t[i, j] = rng.gauss(0, 1) if j < i else math.sqrt(rng.gammavariate((df - i) / 2, 2))
    root = mp.cholesky(mp.matrix(scale)) * t
    return each(float, (root * root.T).tolist())


def examples():
    s = [[2, 1], [1, 2]]
    record(DIRICHLET, {"alpha": [1, 2, 3]}, [0.2, 0.3, 0.5])
    record(DIRICHLET, {"alpha": [1.5, 2, 40]}, [0.25, 0.125, 0.625], single=True)
    record(DIRICHLET, {"alpha": [2**20, 3 * 2**20]}, [0.25, 0.75], single=True)
    record(COUNTS, {"n": 4, "alpha": [1, 2, 3]}, [1, 1, 2], single=True)
    record(COUNTS, {"n": 5, "alpha": [0.5, 2, 3]}, [0, 1, 2], single=True)
    record(DIAG, {"mu": [0, 0], "diag_stdev": [1, 2]}, [1, 1], single=True)
    record(FULL, {"mu": [0, 0], "sigma": s}, [1, 1], single=True)
    record(FULL, {"mu": [1, -2], "sigma": [[4, 77], [-1, 2]]}, [3, 1], single=True)
    record(WISHART, {"df": 3, "scale": s}, [[1, 0], [0, 1]], slopes=False, single=True)
    record(WISHART, {"df": 2.5, "scale": s}, [[3, -1], [-1, 5]], single=True)
    record(WISHART, {"df": 1, "scale": [[3]]}, [[0.5]], single=True)


def edges():
    for alpha, x, expect in [
        ([1, 1], [0, 1], 0),
        ([1, 2, 3], [0, 0.5, 0.5], mp.log(7.5)),
        ([1, 1, 7], [0, 0, 1], mp.log(56)),
        ([1, 50, 50], [0, 0.5, 0.5], -98 * mp.log(2) - log_beta([1, 50, 50])),
        ([2, 2], [0, 1], -INF),
        ([50, 50], [0, 1], -INF),
        ([0.5, 2], [0, 1], INF),
        ([0.5, 50, 50], [0, 0.5, 0.5], INF),
        ([1, 1], [-0.5, 1.5], NAN),
        ([-0.5, 2], [0.5, 0.5], NAN),
        ([NAN, 2], [0.5, 0.5], NAN),
        ([3], [1], 0),
    ]:
        case(DIRICHLET, {"alpha": alpha}, "log_prob", x=x, expect=expect, single=True)
    case(DIRICHLET, {"alpha": [1, 3]}, "log_prob", x=[0, 1], wrt="x", expect=[0, 2])
    case(DIRICHLET, {"alpha": [3]}, "entropy", expect=0)
    case(COUNTS, {"n": 0, "alpha": [1, 2]}, "log_prob", x=[0, 0], expect=0)
    case(COUNTS, {"n": 7, "alpha": [2]}, "log_prob", x=[7], expect=0)
    case(COUNTS, {"n": 1, "alpha": [1, 2]}, "log_prob", x=[2, -1], expect=NAN)
    for size in 1e-200, 1e200:
        expect = each(lambda v, size=size: size * mp.sqrt(v), [[24, 15], [15, 24]])
        scale = [[2 * size, size], [size, 2 * size]]
        case(WISHART, {"df": 3, "scale": scale}, "stddev", expect=expect)


def extremes():
    rng = random.Random(7)
    methods = ["log_prob", "variance", "entropy"]
    for alpha in [
        [1e-8, 3e-8, 2e-7],
        [1e12, 1e-8],
        [1e12, 2, 5],
        [1e12, 3e12, 5e11],
        [1e9, 0.3, 4e10, 25],
        [29, 31],
        [31, 32],
    ]:
        record(DIRICHLET, {"alpha": alpha}, near_mean(rng, alpha), methods=methods)
        for n in 3, 1e4, 1e12:
            x = likely_counts(rng, n, alpha)
            record(COUNTS, {"n": sum(x), "alpha": alpha}, x, methods=methods[:2])
    record(DIRICHLET, {"alpha": [1e12, 1e12]}, [1e-300, 1], methods=methods[:1])
    record(COUNTS, {"n": 1e12, "alpha": [1e12, 1e-8]}, [0, 1e12], methods=methods[:1])
    for size in 1e-16, 1, 1e24:
        mu, x = ([rng.gauss(0, 9) * size**0.5 for _ in range(3)] for _ in range(2))
        record(DIAG, {"mu": mu, "diag_stdev": [i * size**0.5 for i in (1, 2, 0.1)]}, x)
        scale = covariance(rng, 3, size)
        record(FULL, {"mu": mu, "sigma": scale}, x)
        for df in 3.5, 200, 1e6, 1e12:
            x = near_wishart_mean(rng, df, scale)
            record(WISHART, {"df": df, "scale": scale}, x, methods=methods, slopes=df < 1e9)


if __name__ == "__main__":
    examples()
    edges()
    extremes()
    save("vectors")
