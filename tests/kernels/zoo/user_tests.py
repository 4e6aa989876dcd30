"""Tests as a user writes them, with the kernels beside them. They are run by a pytest that has torch."""

import re
import textwrap

import pytest
import torch
import triton
import triton.language as tl

import opjury

torch.set_num_threads(2)
X = torch.rand(512, 512).square().sum(0)[:12].reshape(3, 4) / 512  # after this, a fork would hang


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, (grad * x).mean(0)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.rand(4))

    def forward(self, x):
        return Scale.apply(x, self.weight)


def test_a_wrong_gradient_shows_in_its_lines():
    with pytest.raises(AssertionError, match="wrong gradient in `weight`") as raised:
        opjury.check(Scale.apply, (X, X[0]), reference=torch.mul)
    lines = textwrap.dedent("\n".join(re.findall(r"^    .*", str(raised.value), re.MULTILINE)))
    with pytest.raises(AssertionError):
        exec(lines, {"Scale": Scale})
    exec(lines.replace("Scale.apply", "torch.mul"), {})
    assert opjury.check(Scale.apply, (X, X[0]), like="multiply", gradients=["x"]).gradients


def test_the_gradient_in_a_module_s_weight():
    layer = Layer()
    with pytest.raises(AssertionError, match="wrong gradient in `weight`"):
        opjury.check(layer, (X,), reference=lambda x: x * layer.weight)


def test_an_operator_of_triton_that_is_defined_in_the_test():
    @triton.jit
    def kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y_ptr + at, tl.abs(tl.load(x_ptr + at, at < n)), at < n)

    @torch.library.custom_op("user::absolute", mutates_args=())
    def absolute(x: torch.Tensor) -> torch.Tensor:
        y = x.new_empty(x.shape)
        kernel[(triton.cdiv(x.numel(), 4096),)](x.contiguous(), y, x.numel(), 4096)
        return y

    absolute(X)
    assert opjury.check(absolute, (X,), like="abs").judged > 50
    absolute.register_autograd(lambda ctx, grad: grad)
    with pytest.raises(AssertionError, match="wrong gradient"):
        opjury.check(lambda x: torch.ops.user.absolute(x), (X,), like="abs")


def test_a_fresh_layer_s_ones_hide_nothing():
    class Norm(torch.nn.LayerNorm):
        def forward(self, x):
            return (torch.nn.functional.layer_norm(x, (4,)) + self.bias) * self.weight

    with pytest.raises(AssertionError, match="all its elements were equal"):
        opjury.check(Norm(4), (X,), reference=torch.nn.LayerNorm(4))
    assert opjury.check(torch.nn.LayerNorm(4), (X,), reference=lambda x: torch.layer_norm(x, (4,))).judged


@pytest.mark.parametrize(("function", "like"), [(torch.reciprocal, "reciprocal"), (torch.floor, "floor")])
def test_finite_differences_decide_nothing_at_a_pole_or_a_step(function, like):
    assert opjury.check(function, (X.double(),), like=like).gradients
