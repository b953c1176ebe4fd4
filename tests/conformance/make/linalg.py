"""Write the group `linalg`: each op on the host and in a cluster, against TensorFlow's CPU kernel.

python linalg.py [NAME...]
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from program import Program, case, normal, write_group
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla

raw, linalg = tf.raw_ops, tf.linalg
DTYPES = (np.float32, np.float64, np.complex64)


def values(dtype: Any, *shape: int) -> Any:
    real, imaginary = normal(2, *shape)
    return (real + 1j * imaginary if dtype == np.complex64 else real).astype(dtype)


def check(p: Program, function: Callable[..., Any], *arrays: Any, oracle: Any = None) -> None:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        answers = session.run(tf.nest.flatten((oracle or function)(*map(tf.constant, arrays))))
    fed = [p.feed(array) for array in arrays]
    on_host = tf.nest.flatten(function(*fed))
    (on_core,) = tf.compat.v1.tpu.replicate(lambda *x: tf.nest.flatten(function(*x)), [fed])
    for result, answer in zip([*on_host, *on_core], answers * 2, strict=True):
        p.expect(result, answer)
    p.keys.update(rtol=1e-3, atol=2e-4)


@case
def cholesky(p: Program) -> None:
    """Only the lower triangle is read, and a matrix that is not definite gives NaN."""
    for dtype in DTYPES:
        a = values(dtype, 2, 5, 5)
        check(
            p, linalg.cholesky, a @ a.conj().swapaxes(1, 2) + np.eye(5, dtype=dtype) + np.triu(a, 1)
        )
    check(p, linalg.cholesky, np.float32([[[1, 2], [2, 1]], [[4, 0], [2, 5]]]))


@case
def triangular_solve(p: Program) -> None:
    """Either triangle, plain or adjoint, with batches that broadcast."""
    for dtype, lower, adjoint in zip(
        (*DTYPES, np.complex64), (1, 0, 1, 0), (0, 0, 1, 1), strict=True
    ):
        flags = {"lower": bool(lower), "adjoint": bool(adjoint)}
        a = values(dtype, 2, 1, 4, 4) + 4 * np.eye(4, dtype=dtype)
        check(
            p,
            lambda a, b, flags=flags: linalg.triangular_solve(a, b, **flags),
            a,
            values(dtype, 3, 4, 2),
        )


@case
def elimination(p: Program) -> None:
    """Solves, inverses and determinants pivot round a zero; empty and singular matrices work."""

    def everything(a: Any, b: Any) -> Any:
        return linalg.solve(a, b), linalg.inv(a, adjoint=True), linalg.det(a), *linalg.slogdet(a)

    for dtype in DTYPES:
        a = values(dtype, 2, 4, 4)
        a[:, 0, 0] = 0
        check(p, everything, a, values(dtype, 2, 4, 3))
    check(p, linalg.det, np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]]))
    check(p, linalg.inv, np.zeros((2, 0, 0), np.float32))


@case
def error_singular_matrix(p: Program) -> None:
    """The host refuses to invert a singular matrix."""
    p.fails(linalg.inv(p.feed(np.float32([[1, 2], [2, 4]]))), "INVALID_ARGUMENT", "not invertible")


@case
def qr(p: Program) -> None:
    """Tall and wide matrices factor with TensorFlow's signs."""
    for dtype in DTYPES:
        check(p, linalg.qr, values(dtype, 2, 5, 3))
    check(p, lambda a: linalg.qr(a, full_matrices=True), values(np.float32, 4, 2))
    check(p, linalg.qr, values(np.float32, 3, 5))


def rebuilt(left: Any, diagonal: Any, right: Any) -> list[Any]:
    """What does not depend on the vectors' signs: the values, the product, and orthonormality."""
    rank, diagonal = tf.shape(diagonal)[-1], tf.cast(diagonal, left.dtype)
    product = tf.matmul(
        left[..., :rank] * diagonal[..., None, :], right[..., :rank], adjoint_b=True
    )
    return [diagonal, product, *(tf.matmul(x, x, adjoint_a=True) for x in (left, right))]


@case
def eigenvalues(p: Program) -> None:
    """Odd and even sizes and repeated values; only one triangle is read."""

    def eigh(a: Any) -> Any:
        w, v = linalg.eigh(a)
        return rebuilt(v, w, v)

    def upper(a: Any) -> Any:
        w, v = xla.xla_self_adjoint_eig(tf.transpose(a), False, 30, 1e-6)
        return rebuilt(v, w, v)

    for dtype, size in zip(DTYPES, (24, 1, 5), strict=True):
        a = values(dtype, 2, size, size)
        check(p, eigh, np.where(np.eye(size), a.real, a))
    check(p, linalg.eigvalsh, np.ones((4, 4), np.float32))
    check(p, upper, values(np.float32, 6, 6), oracle=eigh)


@case
def singular_values(p: Program) -> None:
    """Tall, wide, full and rank-deficient decompositions."""

    def svd(a: Any, full: bool = False) -> Any:
        s, u, v = linalg.svd(a, full)
        return rebuilt(u, s, v)

    def xla_svd(a: Any) -> Any:
        s, u, v = xla.xla_svd(a, 30, 1e-6, "")
        return rebuilt(u, s, v)

    for dtype, shape in zip(DTYPES, [(2, 20, 17), (3, 6), (5, 4)], strict=True):
        check(p, svd, values(dtype, *shape))
    check(p, lambda a: svd(a, True), np.outer([1, 2, 0, 3], [1, 1, 2]).astype(np.float32))
    check(p, lambda a: linalg.svd(a, compute_uv=False), values(np.float32, 3, 2))
    check(p, xla_svd, values(np.float32, 3, 5), oracle=lambda a: svd(a, True))


@case
def tridiagonal(p: Program) -> None:
    """Products, and solves that need pivoting or do without it."""
    for dtype, size in zip(DTYPES, (7, 1, 4), strict=True):
        diagonals, rhs = values(dtype, 2, 3, size), values(dtype, 2, size, 2)
        check(p, linalg.tridiagonal_matmul, diagonals, rhs)
        diagonals[0, 1, 0] *= size == 1
        check(p, lambda d, r: raw.TridiagonalSolve(diagonals=d, rhs=r), diagonals, rhs)
    diagonals[:, 1] += 5
    check(
        p,
        lambda d, r: raw.TridiagonalSolve(diagonals=d, rhs=r, partial_pivoting=False),
        diagonals,
        rhs,
    )


@case
def fourier(p: Program) -> None:
    """Lengths that are small, composite, a large prime and a prime squared; cropped real forms."""
    signal = tf.signal
    for length in (1, 12, 67, 289, 512):
        check(p, lambda x: (signal.fft(x), signal.ifft(x)), values(np.complex64, 1, length))
    cube = values(np.complex64, 3, 4, 6)
    check(
        p,
        lambda x: [f(x) for f in (signal.fft2d, signal.ifft2d, signal.fft3d, signal.ifft3d)],
        cube,
    )
    check(
        p, lambda x: (signal.rfft(x, [5]), signal.rfft2d(x), signal.rfft3d(x, [2, 6, 4])), cube.real
    )
    spectrum = np.fft.rfftn(cube.real).astype(np.complex64)
    check(p, lambda x: (signal.irfft(x, [7]), signal.irfft3d(x)), spectrum)
    check(p, signal.irfft2d, np.fft.rfft2(cube.real).astype(np.complex64))


if __name__ == "__main__":
    write_group("linalg")
