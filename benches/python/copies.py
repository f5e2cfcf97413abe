"""The kernels of copy.tensor."""

import jax.numpy as jnp
import numpy as np
import torch

from case import Array, Case, Input, Job, f32, u8


def copy(kernel: str, inputs: list[Input], in_jax: Job, in_torch: Job, in_numpy: Job) -> Case:
    return Case("copy", kernel, inputs, in_jax, in_torch, in_numpy, tolerance=0)


def view(kernel: str, x: Input, job: Job, in_torch: Job | None = None) -> Case:
    return copy(kernel, [x], job, in_torch or job, job)


def permute(kernel: str, x: Input, axes: tuple[int, ...], split: tuple[int, ...] = ()) -> Case:
    def reshaped(array: Array) -> Array:
        return array.reshape(split) if split else array

    return view(kernel, x, lambda x: reshaped(x).transpose(axes), lambda x: reshaped(x).permute(axes))


def i16(*shape: int) -> Input:
    return Input(shape, torch.int16, high=1 << 15)


def f64(*shape: int) -> Input:
    return Input(shape, torch.float64)


MATRICES = [f32(256, 256), f32(555, 999), f32(1024, 1024), f32(2048, 4096), f32(7001, 7143)]

COPY = [
    *(permute("transposed", x, (1, 0)) for x in [*MATRICES, u8(2048, 4096), i16(1024, 1024), f64(513, 767)]),
    permute("channels_last", f32(8, 96, 28, 28), (0, 2, 3, 1)),
    permute("planar", u8(720, 1280, 3), (2, 0, 1)),
    permute("packed", f32(3, 480, 640), (1, 2, 0)),
    permute("split_heads", f32(4, 197, 12, 64), (0, 2, 1, 3)),
    permute("reverse_axes", f64(24, 31, 18, 40), (3, 2, 1, 0)),
    permute("mix_six", f32(12, 9, 20, 14, 11, 16), (4, 1, 5, 0, 3, 2)),
    permute("depth_to_space", f32(48, 135, 240), (0, 3, 1, 4, 2), split=(12, 2, 2, 135, 240)),
    permute("patches", f32(3, 518, 518), (1, 3, 0, 2, 4), split=(3, 37, 14, 37, 14)),
    view("every_other", f32(1200, 1600), lambda x: x[::2, ::2]),
    view("mirrored", u8(720, 1280, 3), lambda x: x[:, ::-1], lambda x: x.flip(1)),
    copy(
        "side_by_side",
        [f32(100_000, 3), f32(100_000, 1)],
        lambda *parts: jnp.concatenate(parts, 1),
        lambda *parts: torch.cat(parts, 1),
        lambda *parts: np.concatenate(parts, 1),
    ),
    copy(
        "bordered",
        [f32(700, 700)],
        lambda x: jnp.pad(x, 3),
        lambda x: torch.nn.functional.pad(x, (3, 3, 3, 3)),
        lambda x: np.pad(x, 3),
    ),
]
