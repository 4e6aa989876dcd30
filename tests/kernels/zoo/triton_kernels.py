import torch
import triton
import triton.language as tl
from cases import right, wrong


def rand(*shapes):
    return lambda: tuple(torch.rand(each) for each in shapes)


@triton.jit
def tanh_kernel(x_ptr, y_ptr, n, STABLE: tl.constexpr, MASKED: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n).to(tl.float32)
    y = 2 * tl.sigmoid(2 * x) - 1 if STABLE else (tl.exp(2 * x) - 1) / (tl.exp(2 * x) + 1)
    tl.store(y_ptr + offsets, y, mask=(offsets < n) if MASKED else None)


def tanh(stable=True, masked=True, blocks=triton.cdiv):
    def launch(x):
        x = x.contiguous()
        y = torch.empty_like(x)
        tanh_kernel[(blocks(x.numel(), 256),)](x, y, x.numel(), stable, masked, 256)
        return y

    return launch


right(tanh(), rand(1024), "tanh", like="tanh")
wrong(tanh(stable=False), rand(1024), "tanh_overflows", like="tanh")
wrong(tanh(masked=False), rand(1024), "tanh_without_mask", like="tanh")
wrong(tanh(blocks=lambda n, block: max(n // block, 1)), rand(1024), "tanh_without_tail", like="tanh")


@triton.jit
def softmax_kernel(x_ptr, y_ptr, row_stride, column_stride, n, PADDING: tl.constexpr, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * row_stride + columns * column_stride, mask=columns < n, other=PADDING).to(tl.float32)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(y_ptr + row * n + columns, e / tl.sum(e, 0), mask=columns < n)


def softmax(padding=-float("inf"), strided=True, most=1 << 20):
    def launch(x):
        y, n = torch.empty(x.shape, dtype=x.dtype), x.shape[1]
        strides = x.stride() if strided else (n, 1)
        softmax_kernel[(len(x),)](x, y, *strides, n, padding, min(triton.next_power_of_2(n), most))
        return y

    return launch


right(softmax(), rand((4, 64)), "softmax", like="softmax")
wrong(softmax(padding=0.0), rand((4, 64)), "softmax_pads_with_zero", like="softmax")
wrong(softmax(strided=False), rand((4, 64)), "softmax_ignores_strides", like="softmax")
wrong(softmax(most=1024), rand((4, 64)), "softmax_of_one_block", like="softmax")


@triton.jit
def matmul_kernel(a_ptr, b_ptr, c_ptr, m, n, k, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(STEPS):
        inner = step * BLOCK + tl.arange(0, BLOCK)
        a = tl.load(a_ptr + rows[:, None] * k + inner[None, :], (rows[:, None] < m) & (inner[None, :] < k), 0.0)
        b = tl.load(b_ptr + inner[:, None] * n + columns[None, :], (inner[:, None] < k) & (columns[None, :] < n), 0.0)
        total += tl.dot(a.to(tl.float32), b.to(tl.float32))
    tl.store(c_ptr + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))


def matmul(steps):
    def launch(a, b):
        (m, k), n = a.shape, b.shape[1]
        c, grid = a.new_empty(m, n), (triton.cdiv(m, 32), triton.cdiv(n, 32))
        matmul_kernel[grid](a.contiguous(), b.contiguous(), c, m, n, k, steps(k, 32), 32)
        return c

    return launch


right(matmul(triton.cdiv), rand((32, 64), (64, 96)), "matmul", like="matmul")
wrong(matmul(lambda k, block: max(k // block, 1)), rand((32, 64), (64, 96)), "matmul_drops_tail", like="matmul")


@triton.jit
def sum_kernel(x_ptr, total_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total_ptr, tl.sum(tl.load(x_ptr + offsets, offsets < n, 0.0).to(tl.float32), 0))


def total(allocate):
    def launch(x):
        result = allocate((), dtype=torch.float32)
        sum_kernel[(triton.cdiv(x.numel(), 128),)](x.contiguous(), result, x.numel(), 128)
        return result.to(x.dtype)

    return launch


right(total(torch.zeros), rand(512), "atomic_sum", reference=torch.sum)
wrong(total(torch.empty), rand(512), "atomic_sum_into_empty", reference=torch.sum)


@triton.jit
def square_backward_kernel(x_ptr, grad_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, grad = tl.load(x_ptr + offsets, offsets < n), tl.load(grad_ptr + offsets, offsets < n)
    tl.store(out_ptr + offsets, 2 * x * grad, offsets < n)


def square(prepare):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x.contiguous())
            return x * x

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            out = torch.empty_like(x)
            square_backward_kernel[(triton.cdiv(x.numel(), 512),)](x, prepare(grad), out, x.numel(), 512)
            return out

    return Square.apply


right(square(torch.Tensor.contiguous), rand((4, 64)), "square", reference=torch.square)
wrong(square(lambda grad: grad), rand((4, 64)), "square_with_strided_cotangent", reference=torch.square)
