import numpy as np
import scipy.special
from cases import right, wrong


def rand(*shapes):
    return lambda: tuple(np.random.default_rng(0).random(each) for each in shapes)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def row_sums_in_memory_order(x):
    return x.ravel("K").reshape(x.shape).sum(1)


right(sigmoid, rand(20), reference=scipy.special.expit)
wrong(lambda x: np.exp(x) / (1 + np.exp(x)), rand(20), "sigmoid_overflows", reference=scipy.special.expit)
right(lambda x: np.einsum("ij->i", x), rand((4, 6)), "row_sums", like="sum")
wrong(row_sums_in_memory_order, rand((4, 6)), like="sum")
