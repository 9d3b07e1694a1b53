import numba
import numpy as np

from phy.kernels.jit import kernel


def products(left, right):
    left[1] *= right[1]
    return left[0] * right[0], left[1], left[1] * 2.0


def test_our_kernels_multiply_as_numpy_does_and_a_users_as_python_does():
    left, right = np.array([complex("inf+nanj"), 1 + 2j]), np.complex64([1 + 1j, 3 - 1j])
    users = numba.njit(type(products)(products.__code__, {}))(left.copy(), right)
    ours = kernel(products, cache=False)(left.copy(), right)
    assert users[0] == complex(left[0]) * (1 + 1j) == complex("inf+infj")
    assert np.isnan(ours[0].real)
    assert ours[1:] == users[1:] == (5 + 5j, 10 + 10j)
