# SPDX-License-Identifier: MIT
"""The interface of eiln's Python module, for programs that were written for it."""

import ctypes
import os
import threading
from collections.abc import Sequence

import numpy as np

from ._memory import Array
from ._native import Handle, Owner, c_string, library

_CHANNELS = 32


class _Model(ctypes.Structure):
    """What this module needs of struct ane_nn."""

    _fields_ = [("before_counts", ctypes.c_uint8 * 48),
                ("src_count", ctypes.c_uint32), ("dst_count", ctypes.c_uint32),
                ("tiles", ctypes.c_uint32 * _CHANNELS), ("nchw", ctypes.c_uint64 * 6 * _CHANNELS),
                ("buffers", ctypes.c_uint8 * 32 * (_CHANNELS + 1)),
                ("src", ctypes.c_uint8 * _CHANNELS), ("dst", ctypes.c_uint8 * _CHANNELS)]


def _driver_error() -> RuntimeError:
    """libane has said why on standard error."""
    failure = RuntimeError("driver error")
    failure.__cause__ = OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return failure


class model(Owner):
    """eiln's model class. New programs should use ane.load().

    `lib_path` is ignored: this package finds its own library.
    """

    def __init__(self, path: str | os.PathLike[str], dev_id: int = 0,
                 lib_path: str = "/usr/lib/libane_python.so") -> None:
        address = library().pyane_init(c_string(path), dev_id)
        if address is None:
            raise _driver_error()
        super().__init__(Handle(address, library().pyane_free))
        nn = _Model.from_address(address)
        self.src_count: int = nn.src_count
        self.dst_count: int = nn.dst_count
        #: N, C, H, W, and the strides of a plane and of a row, for each input and output.
        self.src_nchw: list[tuple[int, ...]] = [tuple(nn.nchw[c]) for c in nn.src[:nn.src_count]]
        self.dst_nchw: list[tuple[int, ...]] = [tuple(nn.nchw[c]) for c in nn.dst[:nn.dst_count]]
        self._lock = threading.Lock()

    def predict(self, inarrs: Sequence[Array]) -> list[Array]:
        """Takes and returns a float16 array of shape (N, C, H, W) for each input and output."""
        wanted = [("float16", nchw[:4]) for nchw in self.src_nchw]
        given = [(array.dtype.name, array.shape) for array in map(np.asarray, inarrs)]
        if given != wanted:
            raise AssertionError(f"the model takes {wanted}, not {given}")
        inputs = [np.ascontiguousarray(array, np.float16) for array in inarrs]
        outputs = [np.empty(nchw[:4], np.float16) for nchw in self.dst_nchw]
        c, nn = library(), self._handle
        send, read = getattr(c, "__ane_tile_send"), getattr(c, "__ane_tile_read")
        with self._lock:
            if (any(send(nn, array.ctypes.data, i) for i, array in enumerate(inputs))
                    or c.pyane_exec(nn)
                    or any(read(nn, array.ctypes.data, i) for i, array in enumerate(outputs))):
                raise _driver_error()
        return outputs
