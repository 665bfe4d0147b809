"""Records scalars.json: the continuous families of scalars, from their textbook formulas."""

import mpmath as mp
from mpmath import digamma, inf, log, log1p, loggamma, mpf, nan, pi, sqrt
from recording import case, save


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def softplus(x):
    return log1p(mp.exp(x))


def with_tails(methods, lower, upper):
    return methods | {
        "prob": lambda x: mp.exp(methods["log_prob"](x)),
        "stddev": lambda: sqrt(methods["variance"]()),
        "cdf": lower,
        "log_cdf": lambda x: log(lower(x)),
        "survival_function": upper,
        "log_survival_function": lambda x: log(upper(x)),
    }


def normal(mu, sigma):
    methods = {
        "log_prob": lambda x: -(((x - mu) / sigma) ** 2) / 2 - log(sigma * sqrt(2 * pi)),
        "mean": lambda: mu,
        "variance": lambda: sigma**2,
        "mode": lambda: mu,
        "entropy": lambda: log(2 * pi * mp.e * sigma**2) / 2,
    }
    return with_tails(methods, lambda x: mp.ncdf(x, mu, sigma), lambda x: mp.ncdf(-x, -mu, sigma))


def student_t(df, mu, sigma):
    scale = log(sqrt(df) * sigma) + log_beta(df / 2, mpf(0.5))

    def lower(z):
        tail = mp.betainc(df / 2, 0.5, 0, df / (df + z**2), regularized=True) / 2
        return tail if z < 0 else 1 - tail

    methods = {
        "log_prob": lambda x: -scale - (df + 1) / 2 * log1p(((x - mu) / sigma) ** 2 / df),
        "mean": lambda: mu if df > 1 else nan,
        "variance": lambda: sigma**2 * df / (df - 2) if df > 2 else inf if df > 1 else nan,
        "mode": lambda: mu,
        "entropy": lambda: scale + (df + 1) / 2 * (digamma((df + 1) / 2) - digamma(df / 2)),
    }
    return with_tails(methods, lambda x: lower((x - mu) / sigma), lambda x: lower((mu - x) / sigma))


def uniform(a, b):
    methods = {
        "log_prob": lambda x: -log(b - a),
        "mean": lambda: (a + b) / 2,
        "variance": lambda: (b - a) ** 2 / 12,
        "entropy": lambda: log(b - a),
    }
    return with_tails(methods, lambda x: (x - a) / (b - a), lambda x: (b - x) / (b - a))


def gamma(alpha, beta):
    methods = {
        "log_prob": lambda x: alpha * log(beta * x) - log(x) - beta * x - loggamma(alpha),
        "mean": lambda: alpha / beta,
        "variance": lambda: alpha / beta**2,
        "mode": lambda: (alpha - 1) / beta if alpha > 1 else nan,
        "entropy": lambda: alpha - log(beta) + loggamma(alpha) + (1 - alpha) * digamma(alpha),
    }
    return with_tails(
        methods,
        lambda x: mp.gammainc(alpha, 0, beta * x, regularized=True),
        lambda x: mp.gammainc(alpha, beta * x, inf, regularized=True),
    )


def beta(a, b):
    n = a + b
    methods = {
        "log_prob": lambda x: (a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b),
        "mean": lambda: a / n,
        "variance": lambda: a * b / (n**2 * (n + 1)),
        "mode": lambda: (a - 1) / (n - 2) if min(a, b) > 1 else nan,
        "entropy": lambda: (
            log_beta(a, b) - (a - 1) * digamma(a) - (b - 1) * digamma(b) + (n - 2) * digamma(n)
        ),
    }
    return with_tails(
        methods,
        lambda x: mp.betainc(a, b, 0, x, regularized=True),
        lambda x: mp.betainc(b, a, 0, 1 - x, regularized=True),
    )


SOFT_GAMMA, SOFT_BETA = "GammaWithSoftplusAlphaBeta", "BetaWithSoftplusAB"
FAMILIES = {
    "Normal": (["mu", "sigma"], normal),
    "StudentT": (["df", "mu", "sigma"], student_t),
    "Uniform": (["a", "b"], uniform),
    "Gamma": (["alpha", "beta"], gamma),
    SOFT_GAMMA: (["alpha", "beta"], lambda a, b: gamma(softplus(a), softplus(b))),
    "Chi2": (["df"], lambda df: gamma(df / 2, mpf(0.5))),
    "Beta": (["a", "b"], beta),
    SOFT_BETA: (["a", "b"], lambda a, b: beta(softplus(a), softplus(b))),
}


def slope(function, point, i):
    step = (abs(point[i]) or 1) * mpf(10) ** -(mp.mp.dps // 4)
    ends = [function(*point[:i], point[i] + side * step, *point[i + 1 :]) for side in (1, -1)]
    return (ends[0] - ends[1]) / (2 * step)


def record(family, method, points, *, slopes=True, single=False):
    """A point is the parameters and then any x. Together they make one batch."""
    mp.mp.dps = 700 if method == "log_prob" else 120  # some terms are 300 powers of 10 apart
    names, formulas = FAMILIES[family]
    points = [[mpf(number) for number in point] for point in points]
    columns = dict(zip([*names, "x"], zip(*points, strict=True), strict=False))
    params = {name: columns[name] for name in names}

    def function(*point):
        return formulas(*point[: len(names)])[method](*point[len(names) :])

    values = [function(*point) for point in points]
    case(family, params, method, x=columns.get("x"), expect=values, single=single)
    for i, name in enumerate(columns if slopes else []):
        expect = [slope(function, point, i) for point in points]
        if any(expect):
            case(family, params, method, x=columns.get("x"), expect=expect, wrt=name)


def record_every_method(family, points):
    names, formulas = FAMILIES[family]
    for method in formulas(*map(mpf, points[0][:-1])):
        of_x = method.endswith(("prob", "cdf", "function"))
        slopes = method.startswith("log_") or method in ("entropy", "variance")
        taken = [point[: len(names) + of_x] for point in points]
        record(family, method, taken, slopes=slopes, single=True)


# The first of each is the example that TensorFlow was run on.
record_every_method("Normal", [(1, 2, 0), (-3, 0.25, -2.5)])
record_every_method("StudentT", [(3, 1, 2, 0), (40, -2, 0.5, 3)])
record_every_method("Uniform", [(1, 3, 2), (-4, 0.5, 0.25)])
record_every_method("Gamma", [(3, 2, 1), (0.25, 4, 0.125), (50, 0.5, 90)])
record_every_method(SOFT_GAMMA, [(0, 0, 1), (4, -2, 7)])
record_every_method("Chi2", [(4, 1), (1, 0.5)])
record_every_method("Beta", [(2, 3, 0.5), (0.5, 0.25, 0.875), (30, 70, 0.25)])
record_every_method(SOFT_BETA, [(0, 1, 0.5), (6, 2, 0.75)])

# Far tails, and huge and tiny parameters.
record("Normal", "log_prob", [(0, 1, 1.5e154), (1, 1e-8, 1 + 3e-8), (1e12, 1e12, -5)], slopes=False)
record("Normal", "log_prob", [(0, 1e-310, 2e-310), (-1e308, 1e308, 1e308)], slopes=False)
record(
    "StudentT",
    "log_prob",
    [(df, 0, 2, x) for df in (1e-8, 1, 31, 33, 1e6, 1e12) for x in (1e-9, -3, 1e5, 1e200)]
    + [(3, 0, 1e-200, 1e200)],
)
record(
    "Gamma",
    "log_prob",
    [(a, 3, (a + z * a**0.5) / 3) for a in (15, 17, 1e4, 1e8, 1e12, 1e20) for z in (-2, 0.1, 40)]
    + [(1e-8, 1e-8, 1e-200), (1e-8, 1e12, 1), (1, 1, 1e-20), (1e12, 1e-200, 1e-200), (2, 1, 1e300)],
)
record(
    "Beta",
    "log_prob",
    [
        (a, b, a / (a + b) + z * (a * b / (a + b) ** 3) ** 0.5)
        for a, b in [(17, 20), (3, 1e12), (1e12, 3), (20.1, 1e12), (1e8 + 0.1, 3e8), (1e12, 2e12)]
        for z in (-1.5, 0.3, 1.5)
    ]
    + [(1e-8, 1e-8, 0.25), (1e-8, 1e12, 1e-200), (1e12, 1e12, 1e-200), (50, 60, 1 - 1e-15)],
)
record("Uniform", "log_prob", [(-1e308, 1e308, 0)], slopes=False)
for tail in ("log_cdf", "log_survival_function"):
    record("Uniform", tail, [(0, 3, 1e-18), (-3, 0, -1e-18)])
    record("Uniform", tail, [(-1e308, 1e308, 5e307)], slopes=False)

SIZES = (1e-8, 0.3, 15, 17, 99, 101, 1e4, 1e12)
record("StudentT", "entropy", [(df, 0, 3) for df in SIZES])
record("Gamma", "entropy", [(alpha, 3) for alpha in SIZES])
record("Beta", "entropy", [(a, b) for a in SIZES for b in (1e-8, 2, 1e12)])
record(
    "Beta", "entropy", [(1 + u, 1 + v) for u in (1e-7, -0.019, 0.021) for v in (0, -1e-3, 0.019)]
)
for statistic in ("mean", "variance", "mode"):
    record("Beta", statistic, [(1e12, 2), (2, 1e12)])

# Where TensorFlow gives minus infinity, and then Normal's tail.
record("Gamma", "log_cdf", [(200, 1, 1)])
record("Beta", "log_cdf", [(200, 3, 0.01)])
record("Gamma", "log_survival_function", [(3, 2, 30)])
record("Normal", "log_cdf", [(0, 1, -50)])

# Statistics that are not defined.
for statistic in ("mean", "variance", "stddev"):
    record("StudentT", statistic, [(df, 5, 1) for df in (1, 1.5, 2, 3)], slopes=False, single=True)
record("Gamma", "mode", [(0.5, 1), (1, 1), (2, 1)], slopes=False, single=True)
record("Beta", "mode", [(1, 1), (1, 2), (2, 1), (0.5, 0.5), (2, 2)], slopes=False, single=True)


def edges(family, params, x, **expected):
    for method, expect in expected.items():
        case(family, params, method, x=x, expect=expect, single=True)


for family, params in [("Normal", {}), ("StudentT", {"df": 3})]:
    edges(
        family,
        params | {"mu": 1, "sigma": 2},
        [-inf, inf, nan],
        log_prob=[-inf, -inf, nan],
        cdf=[0, 1, nan],
    )
    edges(family, params | {"mu": 1, "sigma": [-1, 0, nan]}, 0, log_prob=[nan] * 3)
edges("StudentT", {"df": [-1, 0, nan], "mu": 0, "sigma": 1}, 0, log_prob=[nan] * 3)
edges("StudentT", {"df": inf, "mu": 1, "sigma": 2}, 0, log_prob=normal(1, 2)["log_prob"](0))
edges(
    "Uniform",
    {"a": 1, "b": 3},
    [-inf, 0, 1, 3, 4, inf, nan],
    prob=[0, 0, 0.5, 0, 0, 0, nan],
    cdf=[0, 0, 0, 1, 1, 1, nan],
    survival_function=[1, 1, 1, 0, 0, 0, nan],
)
edges("Uniform", {"a": [1, 2, nan], "b": 1}, 1, log_prob=[nan] * 3, cdf=[nan] * 3)
edges("Uniform", {"a": -1}, 0.5, cdf=0.75)
edges("Uniform", {"b": 2}, 0.5, cdf=0.25)
edges("Gamma", {"alpha": [0.5, 1, 2, 99], "beta": 1}, 0, log_prob=[inf, 0, -inf, -inf], cdf=[0] * 4)
edges("Gamma", {"alpha": [0.5, 1, 2, 99], "beta": 1}, inf, log_prob=[-inf] * 4, cdf=[1] * 4)
edges("Gamma", {"alpha": [0.5, 1, 2, 99], "beta": 1}, -1, log_prob=[nan] * 4, cdf=[nan] * 4)
edges("Gamma", {"alpha": [-1.5, 0, nan, 1, 1], "beta": [1, 1, 1, 0, -1]}, 1, log_prob=[nan] * 5)
edges("Beta", {"a": [0.5, 1, 2, 99], "b": 20}, 0, log_prob=[inf, log(20), -inf, -inf], cdf=[0] * 4)
edges("Beta", {"a": 2, "b": [0.5, 1, 2, 99]}, 1, log_prob=[inf, log(2), -inf, -inf], cdf=[1] * 4)
edges("Beta", {"a": 1, "b": 1}, [-1, 0, 0.25, 1, 2], log_prob=[nan, 0, 0, 0, nan])
edges("Beta", {"a": [-1.5, 0, nan, 1], "b": [2, 1, 1, inf]}, 0.5, log_prob=[nan] * 4)
case("Beta", {"a": 1, "b": 1}, "entropy", expect=0, single=True)

# Gradients stay finite where the value is.
case("Gamma", {"alpha": 1, "beta": 2}, "log_prob", x=0, wrt="x", expect=-2)
case("Gamma", {"alpha": 1, "beta": 2}, "log_prob", x=0, wrt="beta", expect=0.5)
case("Beta", {"a": 2, "b": 1}, "log_prob", x=1, wrt="x", expect=1)
case("Beta", {"a": 2, "b": 1}, "log_prob", x=1, wrt="a", expect=0.5)
case("StudentT", {"df": [2, 3], "mu": 0, "sigma": 1}, "variance", wrt="sigma", expect=6)
case("Uniform", {"a": 1, "b": 3}, "cdf", x=[-inf, 0, 2, 4], wrt="x", expect=[0, 0, 0.5, 0])

save("scalars")
