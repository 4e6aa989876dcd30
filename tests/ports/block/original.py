"""A small transformer block in PyTorch."""

import math

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, HEADS = 32, 4


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        for each in (*self.norm1.parameters(), *self.norm2.parameters()):
            each.data += 0.1 * torch.randn(WIDTH)

    def forward(self, x):
        batch, length, _ = x.shape
        parts = self.qkv(self.norm1(x)).chunk(3, dim=-1)
        q, k, v = (each.reshape(batch, length, HEADS, -1).transpose(1, 2) for each in parts)
        attention = torch.softmax(q @ k.transpose(-1, -2) / math.sqrt(WIDTH // HEADS), dim=-1)
        x = x + self.out((attention @ v).transpose(1, 2).reshape(x.shape))
        x = x + self.down(F.gelu(self.up(self.norm2(x))))
        return F.leaky_relu(x) / (torch.std(x, dim=-1, keepdim=True) + 1)


function = Block().eval()


def example():
    return (torch.randn(2, 6, WIDTH),)
