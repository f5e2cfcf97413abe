"""The kernels of fields.tensor, in JAX."""

import jax
import jax.numpy as jnp

from case import Array, Case, Input, Job, between, f32, u8


def fir_filter(signal: Array, taps: Array) -> Array:
    length = len(signal) - len(taps) + 1
    return sum(signal[shift : shift + length] * taps[shift] for shift in range(len(taps)))


def spectrogram(signal: Array, window: Array, real: Array, imaginary: Array) -> Array:
    starts = jnp.arange(0, len(signal) - len(window) + 1, 160)
    frames = jax.vmap(lambda start: jax.lax.dynamic_slice(signal, [start], window.shape))(starts) * window
    return (frames @ real) ** 2 + (frames @ imaginary) ** 2


def covariance(x: Array) -> Array:
    return jnp.cov(x, rowvar=False)


def histogram(x: Array) -> Array:
    bins = jnp.clip(jnp.floor(x * 32) + 32, 0, 63).astype(jnp.int32)
    return jnp.zeros(64, x.dtype).at[bins].add(1)


def k_means_step(points: Array, centres: Array) -> Array:
    nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
    members = jax.nn.one_hot(nearest, len(centres), dtype=points.dtype, axis=0)
    return members @ points / jnp.maximum(members.sum(1, keepdims=True), 1)


def black_scholes(spot: Array, strike: Array, years: Array) -> Array:
    def normal_cdf(x: Array) -> Array:
        return 0.5 + 0.5 * jax.lax.erf(x / 2**0.5)

    spread = 0.25 * jnp.sqrt(years)
    high = (jnp.log(spot / strike) + 0.03 * years) / spread + 0.5 * spread
    return spot * normal_cdf(high) - strike * jnp.exp(-0.03 * years) * normal_cdf(high - spread)


def drawdown(returns: Array) -> Array:
    totals = returns.cumsum(1)
    lows = jax.lax.reduce_window(totals, jnp.inf, jax.lax.min, (1, 20), (1, 1), "VALID")
    return (totals[:, :-19] - lows).max(1)


def sobel(image: Array) -> Array:
    across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    dx = across[:-2] + 2 * across[1:-1] + across[2:]
    dy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return jnp.sqrt(dx * dx + dy * dy)


def bilinear_resize(image: Array, rows: Array, columns: Array) -> Array:
    top, left = rows.astype(jnp.int32), columns.astype(jnp.int32)
    down, right = (rows - top)[:, None, None], (columns - left)[:, None]
    lines = image[top] * (1 - down) + image[top + 1] * down
    return lines[:, left] * (1 - right) + lines[:, left + 1] * right


def alpha_blend(front: Array, back: Array) -> Array:
    alpha = front[..., 3:].astype(jnp.uint16)
    return ((front[..., :3] * alpha + back * (255 - alpha) + 127) // 255).astype(jnp.uint8)


def convert_colours(image: Array, mixing: Array) -> Array:
    coded = image.astype(mixing.dtype) / 255
    return jnp.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4) @ mixing


def heat_step(u: Array) -> Array:
    along_depth = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1]
    along_height = u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    along_width = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (along_depth + along_height + along_width)


def wave_step(now: Array, before: Array, speed: Array) -> Array:
    laplacian = sum(jnp.roll(now, shift, axis) for axis in (0, 1) for shift in (1, -1)) - 4 * now
    return 2 * now - before + speed * speed * laplacian


def lennard_jones(atoms: Array) -> Array:
    offsets = atoms[:, None] - atoms
    inverse = 1 / ((offsets * offsets).sum(2, keepdims=True) + 0.5)
    sixth = inverse**3
    return (24 * inverse * sixth * (2 * sixth - 1) * offsets).sum(1)


def ray_cast(rays: Array, centres: Array, radii: Array) -> Array:
    along = rays @ centres.T
    depth = along * along - (centres * centres).sum(1) + radii * radii
    return jnp.where((depth > 0) & (along > 0), along - jnp.sqrt(depth), 100).min(1)


def field(job: Job, *inputs: Input, tolerance: float = 2e-5) -> Case:
    return Case("fields", job.__name__, list(inputs), job, tolerance=tolerance)


# Rounding may tip a comparison, which moves a point to another centre or a ray off a sphere.
TIPPING = 1e-2

FIELDS = [
    field(fir_filter, f32(480_000), f32(48)),
    field(spectrogram, f32(160_000), f32(400), f32(400, 201), f32(400, 201)),
    field(covariance, f32(20_000, 40)),
    field(histogram, f32(1_000_000)),
    field(k_means_step, f32(30_000, 8), f32(24, 8), tolerance=TIPPING),
    field(black_scholes, between(50, 150, 250_000), between(50, 150, 250_000), between(0.1, 3, 250_000)),
    field(drawdown, f32(200, 2500)),
    field(sobel, f32(1080, 1920)),
    field(bilinear_resize, f32(480, 640, 3), between(0, 478, 600), between(0, 638, 800)),
    field(alpha_blend, u8(720, 1280, 4), u8(720, 1280, 3), tolerance=0),
    field(convert_colours, u8(480, 640, 3), f32(3, 3)),
    field(heat_step, f32(96, 96, 96)),
    field(wave_step, f32(600, 800), f32(600, 800), between(0, 0.7, 600, 800)),
    field(lennard_jones, between(0, 12, 1500, 3)),
    field(ray_cast, between(-0.57, 0.57, 100_000, 3), f32(32, 3), between(0.2, 0.9, 32), tolerance=TIPPING),
]
