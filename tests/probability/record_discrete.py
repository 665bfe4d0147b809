"""Records discrete.json: Bernoulli and QuantizedDistribution, from mpmath."""

import mpmath as mp
from recording import case, save

mp.mp.dps = 400


def bernoulli():
    for name, values in (
        ("logits", [-700, -40, -2.5, 0, 0.125, 17, 80, 700]),
        ("p", [2.0**-100, 0.25, 0.5, 0.875, 1 - 2.0**-20]),
    ):
        chance = (lambda v: v) if name == "p" else (lambda v: 1 / (1 + mp.exp(-v)))
        formulas = {
            ("log_prob", 0): lambda p: mp.log(1 - p),
            ("log_prob", 1): mp.log,
            ("prob", 0): lambda p: 1 - p,
            ("mean", None): lambda p: p,
            ("variance", None): lambda p: p * (1 - p),
            ("stddev", None): lambda p: mp.sqrt(p * (1 - p)),
            ("mode", None): lambda p: p > 0.5,
            ("entropy", None): lambda p: -p * mp.log(p) - (1 - p) * mp.log(1 - p),
        }
        for (method, x), formula in formulas.items():

            def f(v, formula=formula, chance=chance):
                return formula(chance(mp.mpf(v)))

            given = {name: values}
            single = method != "stddev"  # the variance underflows first
            case("Bernoulli", given, method, x=x, expect=[f(v) for v in values], single=single)
            if method in ("log_prob", "entropy"):
                slopes = [mp.diff(f, v, h=mp.mpf(10) ** -60) for v in values]
                case("Bernoulli", given, method, x=x, wrt=name, expect=slopes, single=True)

    for given in ({"p": [0, 1]}, {"logits": [-mp.inf, mp.inf]}):
        case("Bernoulli", given, "log_prob", x=[[0], [1]], expect=[[0, -mp.inf], [-mp.inf, 0]])
        case("Bernoulli", given, "entropy", expect=[0, 0], single=True)
        case("Bernoulli", given, "variance", expect=[0, 0], single=True)
    case("Bernoulli", {"p": [0, 1]}, "log_prob", x=[0, 1], wrt="p", expect=[-1, 1])
    case("Bernoulli", {"p": [-1, 2, mp.nan]}, "log_prob", x=0, expect=[mp.nan] * 3)


def normal(x, mu, sigma):
    return mp.ncdf((x - mu) / sigma), mp.ncdf((mu - x) / sigma)


def student_t(x, df, mu, sigma):
    z = (x - mu) / sigma
    far = mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2
    return (far, 1 - far) if z < 0 else (1 - far, far)


def gamma(x, alpha, beta):
    x = max(x, 0) * beta
    return (mp.gammainc(alpha, *ends, regularized=True) for ends in ((0, x), (x, mp.inf)))


def beta(x, a, b):
    return (mp.mpf(x >= 1), mp.mpf(x < 1))


def uniform(x, a, b):
    below = min(max((x - a) / (b - a), 0), 1)
    return mp.mpf(below), mp.mpf(1 - below)


TAILS = {"Normal": normal, "StudentT": student_t, "Gamma": gamma, "Beta": beta, "Uniform": uniform}


def quantized(family, params, ys, cutoffs=None, single=True, slopes=True):
    cutoffs = cutoffs or {}

    def tails(y, params):
        if y < cutoffs.get("lower_cutoff", -mp.inf):
            return 0, 1
        if y >= cutoffs.get("upper_cutoff", mp.inf):
            return 1, 0
        return tuple(TAILS[family](mp.floor(y), **{k: mp.mpf(v) for k, v in params.items()}))

    def mass(y, params):
        (below, above), (before, after) = tails(y, params), tails(y - 1, params)
        return below - before if below < after else after - above

    def add(method, x, expect, **options):
        given = cutoffs | {"base": (family, params)}
        case("QuantizedDistribution", given, method, x=x, expect=expect, **options)

    add("log_prob", ys, [mp.log(mass(y, params)) for y in ys], single=single)
    add("prob", ys, [mass(y, params) for y in ys], single=single)
    xs = [y + 0.5 for y in ys if abs(y) < 2**20]
    for side, method in enumerate(("cdf", "survival_function")):
        add(method, xs, [tails(x, params)[side] for x in xs], single=single)
        add("log_" + method, xs, [mp.log(tails(x, params)[side]) for x in xs], single=single)
    for name in params if slopes else ():
        for y in [y for y in ys if mass(y, params)][:3]:

            def f(v, y=y, name=name):
                return mp.log(mass(y, params | {name: v}))

            add("log_prob", y, mp.diff(f, params[name], h=mp.mpf(10) ** -40), wrt=name)


bernoulli()
STANDARD = {"mu": 0, "sigma": 1}
quantized("Normal", STANDARD, [-2, -1, 0, 1, 2, 3], {"lower_cutoff": -1, "upper_cutoff": 2})
quantized("Normal", STANDARD, [50, -50, 1, 9, -8, 10000])
quantized("Normal", STANDARD, [-9, -8, -7, -6], {"lower_cutoff": -8, "upper_cutoff": -7})
quantized("Normal", {"mu": 0.25, "sigma": 0.0625}, [1, 0, 2])
quantized("Normal", {"mu": 3, "sigma": 1024}, [-500, 7000, 2000, 0, 3, 4])
quantized("Normal", {"mu": 0, "sigma": 2.0**40}, [2**39, -(2**42), 2**43, 0])
quantized("StudentT", {"df": 3, "mu": 1, "sigma": 2}, [0, 5, 10**6, -(2**40)])
quantized("StudentT", {"df": 2.0**-20, "mu": 0.25, "sigma": 2.0**-7}, [1, 0, 2], slopes=False)
quantized("Gamma", {"alpha": 3, "beta": 0.5}, [1, 4, 900, 0, -3])
quantized("Gamma", {"alpha": 0.5, "beta": 2.0**-30}, [1, 2, 2**30], {"lower_cutoff": 1})
quantized("Beta", {"a": 2, "b": 3}, [0, 1, 2], slopes=False)
quantized("Uniform", {"a": 0.5, "b": 3.25}, [0, 1, 2, 4, 5], slopes=False)
quantized("Uniform", {"a": 0.5, "b": 2.0**40}, [1, 2, 2**39], slopes=False)
save("discrete")
