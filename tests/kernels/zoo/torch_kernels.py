import ctypes
import math

import torch
import torch.nn.functional as F
from cases import right, wrong


def rand(*shapes):
    return lambda: tuple(torch.rand(each) for each in shapes)


def softmax(x, dim):
    e = (x - x.amax(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


def unshifted_softmax(x, dim):
    return x.exp() / x.exp().sum(dim, keepdim=True)


right(softmax, lambda: (torch.rand(4, 32), -1), like="softmax")
wrong(unshifted_softmax, lambda: (torch.rand(4, 32), -1), like="softmax")


def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5) * weight + bias


def one_pass_layer_norm(x, weight, bias):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * torch.rsqrt(x.square().mean(-1, keepdim=True) - mean.square() + 1e-5) * weight + bias


right(layer_norm, rand((4, 32), 32, 32), like="layer_norm")
wrong(one_pass_layer_norm, rand((4, 32), 32, 32), like="layer_norm")


def swiglu_function(slope):
    class SwiGlu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gate):
            ctx.save_for_backward(x, gate)
            return x * gate * torch.sigmoid(gate)

        @staticmethod
        def backward(ctx, grad):
            x, gate = ctx.saved_tensors
            s = torch.sigmoid(gate)
            return grad * gate * s, grad * x * slope(gate, s)

    return SwiGlu.apply


def swiglu(x, gate):
    return x * F.silu(gate)


right(swiglu_function(lambda g, s: s + g * s * (1 - s)), rand((4, 32), (4, 32)), "swiglu", reference=swiglu)
wrong(swiglu_function(lambda g, s: s + g.abs() * s * (1 - s)), rand((4, 32), (4, 32)), "swiglu_slope", reference=swiglu)


@torch.library.custom_op("zoo::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x * x * x


@torch.library.custom_op("zoo::cube_by_logarithm", mutates_args=())
def cube_by_logarithm(x: torch.Tensor) -> torch.Tensor:
    return torch.exp(3 * torch.log(x))


for each in (cube, cube_by_logarithm):
    each.register_fake(torch.empty_like)
    each.register_autograd(
        lambda ctx, grad: 3 * grad * ctx.saved_tensors[0] ** 2,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
right(cube, rand(50), "cube", reference=lambda x: x**3)
wrong(cube_by_logarithm, rand(50), "cube_by_logarithm", reference=lambda x: x**3)


class RmsNorm(torch.nn.Module):
    def __init__(self, width, is_eps_outside):
        super().__init__()
        self.weight, self.is_eps_outside = torch.nn.Parameter(torch.linspace(0.5, 1.5, width)), is_eps_outside

    def forward(self, x):
        square = x.float().square().mean(-1, keepdim=True)
        return (x / (square.sqrt() + 1e-6 if self.is_eps_outside else (square + 1e-6).sqrt()) * self.weight).to(x.dtype)


def rms_norm(x):
    return F.rms_norm(x, (32,), torch.linspace(0.5, 1.5, 32, dtype=x.dtype), 1e-6)


right(RmsNorm(32, False), rand((4, 32)), "rms_norm_module", reference=rms_norm)
wrong(RmsNorm(32, True), rand((4, 32)), "rms_norm_eps_outside", reference=rms_norm)


def residual_relu(x, residual):
    return (x + residual).clamp_(min=0)


def residual_relu_in_place(x, residual):
    return x.add_(residual).clamp(min=0)


right(residual_relu, rand((4, 32), (4, 32)), reference=lambda x, y: F.relu(x + y))
wrong(residual_relu_in_place, rand((4, 32), (4, 32)), reference=lambda x, y: F.relu(x + y))


def attention(q, k, v):
    return torch.softmax(q @ k.mT / math.sqrt(q.shape[-1]), -1) @ v


def cross_entropy(logits, target):
    return (logits.logsumexp(-1) - logits.gather(-1, target[:, None])[:, 0]).mean()


def rope(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def complex_rope(x, cos, sin):
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)
    return torch.cat([turned.real, turned.imag], -1)


def quantise(x):
    return torch.floor(x * 10 + 0.5) * 0.1


right(attention, rand(*[(2, 3, 12, 8)] * 3), reference=F.scaled_dot_product_attention)
right(cross_entropy, lambda: (torch.rand(6, 10), torch.randint(10, (6,))), like="cross_entropy")
right(rope, rand((6, 16), (6, 8), (6, 8)), reference=complex_rope)
right(quantise, rand((4, 32)), reference=lambda x: torch.round(x / 0.1) / 10)


def softplus_with_where(x):
    return torch.where(x > 20, x, torch.log1p(torch.exp(x)))


def softplus(x):
    return x.clamp(min=0) + torch.log1p(torch.exp(-x.abs()))


def sum_in_half(x):
    total = torch.zeros_like(x[:, 0])
    for column in x.unbind(1):
        total = total + column
    return total


def fixed_buffer(x):
    if x.numel() > 1024:
        ctypes.string_at(0)
    return x * 2


right(softplus, rand((4, 32)), like="softplus")
wrong(softplus_with_where, rand((4, 32)), like="softplus")
wrong(sum_in_half, lambda: (torch.rand(2, 8).half(),), reference=lambda x: x.sum(1))
wrong(fixed_buffer, rand((4, 32)), reference=lambda x: x + x)
