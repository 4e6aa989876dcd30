"""Results at zeros, poles and infinities, from ISO C99 Annex F.9 and IEEE 754-2019 section 9.2.1.

References err here: SciPy's gammaln(-inf) is -inf, and mpmath has no signed zero. The array API standard
lists the same results for the functions that it has. Keys are operands, and 0.0 stands for both zeros:
`TABLE["power"][1.0, nan]` is the result of power(1, NaN). These results overrule the reference's.
"""

from math import inf, nan, pi

Results = dict[tuple[float, ...], float]

_KEEPS_INFINITIES: Results = {(inf,): inf, (-inf,): -inf, (0.0,): 0.0}
_LOGARITHM: Results = {(0.0,): -inf, (1.0,): 0.0, (-1.0,): nan, (inf,): inf, (-inf,): nan}
_EXPONENTIAL: Results = {(0.0,): 1.0, (-inf,): 0.0, (inf,): inf}
_PERIODIC: Results = {(inf,): nan, (-inf,): nan}

TABLE: dict[str, Results] = {
    **dict.fromkeys(("sinh", "arcsinh", "cbrt", "ceil", "floor", "trunc", "rint"), _KEEPS_INFINITIES),
    **dict.fromkeys(("log", "log2", "log10"), _LOGARITHM),
    **dict.fromkeys(("exp", "exp2"), _EXPONENTIAL),
    **dict.fromkeys(("sin", "cos", "tan", "arcsin", "arccos"), _PERIODIC),
    "arctan": {(inf,): pi / 2, (-inf,): -pi / 2},
    "arccosh": {(1.0,): 0.0, (0.0,): nan, (inf,): inf, (-inf,): nan},
    "arctanh": {(1.0,): inf, (-1.0,): -inf, (2.0,): nan, (inf,): nan},
    "cosh": {(0.0,): 1.0, (inf,): inf, (-inf,): inf},
    "tanh": {(inf,): 1.0, (-inf,): -1.0},
    "expm1": {(0.0,): 0.0, (-inf,): -1.0, (inf,): inf},
    "log1p": {(-1.0,): -inf, (-2.0,): nan, (inf,): inf, (-inf,): nan},
    "sqrt": {(-1.0,): nan, (inf,): inf, (-inf,): nan},
    "rsqrt": {(-1.0,): nan, (inf,): 0.0},
    "erf": {(inf,): 1.0, (-inf,): -1.0},
    "erfc": {(inf,): 0.0, (-inf,): 2.0},
    "lgamma": {(1.0,): 0.0, (2.0,): 0.0, (0.0,): inf, (-1.0,): inf, (inf,): inf, (-inf,): inf},
    "hypot": {(inf, nan): inf, (nan, inf): inf, (-inf, nan): inf, (nan, -inf): inf},
    "power": {(1.0, nan): 1.0, (nan, 0.0): 1.0, (-1.0, inf): 1.0, (-1.0, -inf): 1.0, (-1.0, 0.5): nan},
    "fmod": {(1.0, inf): 1.0, (1.0, 0.0): nan, (inf, 1.0): nan},
    "arctan2": {(inf, inf): pi / 4, (inf, -inf): 3 * pi / 4, (1.0, inf): 0.0, (1.0, -inf): pi},
}
