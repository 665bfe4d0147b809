"""Writes kl.json: the textbook formulas, with enough digits that their cancelling does no harm."""

import mpmath as mp
from recording import CASES, case, distribution, save

mp.mp.dps = 600
DIAG, FULL = "MultivariateNormalDiag", "MultivariateNormalFull"


def exact(x):
    return [exact(item) for item in x] if isinstance(x, list) else mp.mpf(x)


def softplus(x):
    return mp.log1p(mp.exp(x))


def moments(family, p):
    if family == DIAG:
        return mp.matrix(p["mu"]), mp.diag([s * s for s in p["diag_stdev"]])
    k = range(len(p["mu"]))
    return mp.matrix(p["mu"]), mp.matrix([[p["sigma"][max(i, j)][min(i, j)] for j in k] for i in k])


def coin(p):
    if "p" in p:
        return [1 - p["p"], p["p"]]
    return [1 / (1 + mp.exp(p["logits"])), 1 / (1 + mp.exp(-p["logits"]))]


def normals(a, b):
    change = b[0] - a[0]
    inverse = b[1] ** -1
    product = inverse * a[1]
    trace = sum(product[i, i] - 1 for i in range(product.rows))
    return (trace + (change.T * inverse * change)[0] - mp.log(mp.det(a[1]) / mp.det(b[1]))) / 2


def shapes(a, b):
    return mp.loggamma(b) - mp.loggamma(a) - (b - a) * mp.digamma(a)


def gammas(a, b):
    return shapes(a[0], b[0]) + b[0] * mp.log(a[1] / b[1]) + a[0] * (b[1] - a[1]) / a[1]


def dirichlets(a, b):
    return sum(map(shapes, a, b)) - shapes(sum(a), sum(b))


def coins(a, b):
    return sum(p * (mp.log(p) - mp.log(q)) for p, q in zip(a, b, strict=True) if p)


FAMILIES = {
    "Normal": (normals, lambda p: (mp.matrix([p["mu"]]), mp.matrix([p["sigma"] ** 2]))),
    DIAG: (normals, lambda p: moments(DIAG, p)),
    FULL: (normals, lambda p: moments(FULL, p)),
    "Gamma": (gammas, lambda p: (p["alpha"], p["beta"])),
    "GammaWithSoftplusAlphaBeta": (gammas, lambda p: (softplus(p["alpha"]), softplus(p["beta"]))),
    "Chi2": (gammas, lambda p: (p["df"] / 2, mp.mpf(0.5))),
    "Beta": (dirichlets, lambda p: (p["a"], p["b"])),
    "BetaWithSoftplusAB": (dirichlets, lambda p: (softplus(p["a"]), softplus(p["b"]))),
    "Dirichlet": (dirichlets, lambda p: p["alpha"]),
    "Bernoulli": (coins, coin),
}


def divergence(families, params):
    return FAMILIES[families[0]][0](
        *(FAMILIES[f][1](p) for f, p in zip(families, params, strict=True))
    )


def slope(f, holder, key):
    """In holder[key], which may be nested lists."""
    x = holder[key]
    if isinstance(x, list):
        return [slope(f, x, i) for i in range(len(x))]
    step = (abs(x) or 1) * mp.mpf(10) ** -(mp.mp.dps // 3)
    holder[key] = x + step
    above = f()
    holder[key] = x - step
    below = f()
    holder[key] = x
    return (above - below) / (2 * step)


def pair(family, a, b, *, other=None, slopes=True, single=False):
    families = (family, other or family)
    params = [{name: exact(x) for name, x in side.items()} for side in (a, b)]

    def value():
        return divergence(families, params)

    wanted = [(None, value())]
    for prefix, side in zip(("", "other."), params if slopes else (), strict=False):
        wanted += [(prefix + name, slope(value, side, name)) for name in side]
    for wrt, expect in wanted:
        case(family, a, "kl", expect=expect, wrt=wrt, single=single)
        CASES[-1]["other"] = distribution(families[1], b)


def scalars(family, names, rows):
    for i, row in enumerate(rows):
        a, b = (dict(zip(names, half, strict=True)) for half in (row[:2], row[2:]))
        pair(family, a, b, single=i == 0)


def main():
    near = 1 + 2.0**-40
    shared = [
        (3, 2, 0.5, 5),
        (3, 2, 3 * near, 2),
        (0.3, 0.7, 0.3, 0.7 * near),
        (1e12, 3e11, 1e12 + 1, 3e11),
        (1e12, 3e11, 3e12, 9e11 + 100),
        (1e-8, 2e-8, 1.1e-8, 1e9),
        (1e12, 1e-8, 1.05e12, 1e-8),
        (40, 1e-8, 1e-8, 29),
    ]
    scalars("Normal", ("mu", "sigma"), [(0, 1, 1, 2), *shared])
    scalars("Gamma", ("alpha", "beta"), [*shared, (1e20, 1e290, 2e20, 3e290)])
    scalars("Beta", ("a", "b"), shared)
    for a, b in [(0.1, 29.4), (8e-8, 0.4), (25, 4e5)]:  # one part is nearly the whole
        pair("Beta", {"a": a, "b": b}, {"a": a, "b": b * near}, slopes=False)
    pair("Chi2", {"df": 4}, {"alpha": 3, "beta": 2}, other="Gamma", single=True)
    pair("GammaWithSoftplusAlphaBeta", {"alpha": 0, "beta": -1}, {"df": 3}, other="Chi2")
    pair("Beta", {"a": 2, "b": 3}, {"a": 0, "b": 1}, other="BetaWithSoftplusAB")

    pair("Dirichlet", {"alpha": [1, 2, 3]}, {"alpha": [4, 0.5, 2]}, single=True)
    pair("Dirichlet", {"alpha": [0.1, 0.2, 0.7]}, {"alpha": [0.1, 0.2 * near, 0.7]})
    pair("Dirichlet", {"alpha": [1e12, 2e12, 0.3]}, {"alpha": [2e12, 4e12 + 9, 0.4]})
    pair("Dirichlet", {"alpha": [1e-8, 5, 3e-8]}, {"alpha": [1e-8, 7, 3e-8]}, slopes=False)

    pair("Bernoulli", {"p": 0.25}, {"logits": 2}, single=True)
    pair("Bernoulli", {"logits": -1}, {"p": 0.875}, single=True)
    for a, b in [(0.7, 0.7 * near), (-300, -300.5), (40, 41), (1e12, -1e12), (-700, 3), (0, 1e-20)]:
        pair("Bernoulli", {"logits": a}, {"logits": b})
    for a, b in [(0.3, 0.3 * near), (1e-30, 2e-30), (1 - 1e-15, 1 - 3e-15)]:
        pair("Bernoulli", {"p": a}, {"p": b})
    for a in (0, 0.5, 1):
        for b in (0, 0.25, 1):
            pair("Bernoulli", {"p": a}, {"p": b}, slopes=False, single=True)
    pair("Bernoulli", {"logits": -2000}, {"p": 0}, slopes=False)
    pair("Bernoulli", {"logits": mp.inf}, {"logits": 3}, slopes=False)

    diag = {"mu": [0, 0], "diag_stdev": [1, 2]}
    pair(DIAG, diag, {"mu": [0, 0], "sigma": [[2, 1], [1, 2]]}, other=FULL, slopes=False)
    diag = {"mu": [1, -2, 0.5], "diag_stdev": [1.5, 2, 0.25]}
    full = {"mu": [0, 1, 2], "sigma": [[4, 9, 9], [1, 3, 9], [-0.5, 0.75, 2]]}
    pair(DIAG, diag, {"mu": [0, 3, 1], "diag_stdev": [3, 1, 0.5]}, single=True)
    pair(DIAG, diag, diag | {"diag_stdev": [1.5, 2 * near, 0.25]})
    pair(DIAG, diag, full, other=FULL, single=True)
    pair(FULL, full, diag, other=DIAG, single=True)
    pair(FULL, full, {"mu": [3, 0, 1], "sigma": [[1, 0, 0], [0.5, 2, 0], [0.25, -1, 5]]})
    for size in (1e-12, 1e-7, 2e-4, 1e-3):
        sigma = [[4 + size, 0, 0], [1 - size, 3, 0], [-0.5, 0.75 + size, 2]]
        pair(FULL, full, full | {"sigma": sigma}, slopes=size == 1e-12)
    save("kl")


if __name__ == "__main__":
    main()
