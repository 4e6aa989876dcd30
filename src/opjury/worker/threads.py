"""Keeps a library's idle threads from filling the address space on a machine with many cores."""

import ctypes

# What glibc gives under `ulimit -s unlimited`, as on most clusters, so libraries are known to work with it.
_STACK_BYTES = 2 << 20
_ATTRIBUTES_BYTES = 128  # room for a pthread_attr_t


def use_small_stacks() -> None:
    """Shrink the stacks of threads that start from now on, unless they ask for a size."""
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(_ATTRIBUTES_BYTES)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
    libc.pthread_setattr_default_np(attributes)
