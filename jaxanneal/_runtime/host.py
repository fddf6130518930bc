"""Arrays and keys on the host.

XLA takes 10 to 20 ms to compile each fused kernel, however little the kernel does. So the tables of a concrete model
are built in NumPy, and a concrete key is folded there.
"""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxanneal._runtime import unstable
from jaxanneal._runtime.arrays import Array, ArrayLike, PyTree, is_traced

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)  # of Threefry-2x32
_PARITY = 0x1BD11BDA
_WORD = 2**32 - 1


def library(array: object) -> ModuleType:
    """NumPy for a NumPy array, and `jax.numpy` for any other."""
    return np if isinstance(array, np.ndarray | np.generic) else jnp


def float_type() -> np.dtype:
    """JAX's default type of float, which NumPy must be told."""
    return jax.dtypes.canonicalize_dtype(float)


def to_host(tree: PyTree) -> PyTree:
    """The concrete leaves of `tree` as NumPy arrays, in the types that JAX would give them."""

    def convert(leaf: ArrayLike) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

    return jax.tree.map(convert, tree)


def to_device(tree: PyTree) -> PyTree:
    """`jax.device_put`, with less overhead for each NumPy leaf. The other leaves stay as they are.

    An array that several processes each hold whole becomes this process's own.
    """
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    device = device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]

    def put(leaf: Any) -> jax.Array:
        if is_traced(leaf) or (isinstance(leaf, jax.Array) and leaf.is_fully_addressable):
            return leaf
        array = np.asarray(leaf)
        is_safe = not array.flags.writeable and array.flags.c_contiguous  # the device may use its memory
        array = np.array(array, jax.dtypes.canonicalize_dtype(array.dtype), copy=None if is_safe else True)
        return unstable.put_uncommitted(array, device)

    return jax.tree.map(put, tree) if jax.sharding.get_abstract_mesh().empty else jax.device_put(tree)


def frozen(tree: PyTree) -> PyTree:
    """`to_host`, with read-only arrays of its own. Copies of those on the devices can safely be kept."""

    def freeze(leaf: np.ndarray) -> np.ndarray:
        leaf = leaf.copy() if leaf.flags.writeable else leaf
        leaf.setflags(write=False)
        return leaf

    return jax.tree.map(freeze, to_host(tree))


def extended(array: Array, length: int, value: Any) -> np.ndarray:
    """A concrete array with copies of `value` added along its first axis, up to that `length`."""
    result = np.full((length, *array.shape[1:]), value, array.dtype)
    result[: len(array)] = array
    return result


def key_words(key: Array) -> Array:
    """The words of a key. On the host, a key is just its words."""
    return key if isinstance(key, np.ndarray) else jax.random.key_data(key)


def host_key(key: jax.Array) -> np.ndarray | None:
    """A concrete key of JAX's default kind as its two words. Any other key gives None."""
    if is_traced(key) or key.dtype.name != "key<fry>":
        return None
    words = jax.random.key_data(key)
    return None if is_traced(words) else np.asarray(words)


def device_key(words: Array) -> jax.Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")  # type: ignore[arg-type]


def fold_words(words: np.ndarray, number: int) -> np.ndarray:
    """`jax.random.fold_in` on the words of a key: Threefry-2x32 of the counter (0, `number`)."""
    keys = int(words[0]), int(words[1]), int(words[0]) ^ int(words[1]) ^ _PARITY
    left = keys[0]
    right = number + keys[1] & _WORD
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            left = left + right & _WORD
            right = ((right << bits | right >> 32 - bits) & _WORD) ^ left
        left = left + keys[group % 3] & _WORD
        right = right + keys[(group + 1) % 3] + group & _WORD
    return np.array([left, right], np.uint32)


def fold_in(key: jax.Array, number: int) -> jax.Array:
    """`jax.random.fold_in`, which compiles nothing if the key is concrete."""
    words = host_key(key)
    return jax.random.fold_in(key, np.uint32(number)) if words is None else device_key(fold_words(words, number))


def folded_words(key: jax.Array, count: int) -> list[Array]:
    """`fold_in` of 0, 1 and so on. A key of JAX's default kind gives words, which a program takes sooner than a key."""
    words = host_key(key)
    return [fold_in(key, number) if words is None else fold_words(words, number) for number in range(count)]
