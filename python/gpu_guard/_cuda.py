"""With the plugin off there is no record to read, so the child of map_batches asks CUDA itself."""

from __future__ import annotations

import ctypes
import os


def dead_context_error() -> str | None:
    """A context is dead if waiting for its kernels fails twice in a row, whatever the code."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return None
    current, devices, name = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_char_p()
    cuda.cuCtxGetCurrent(ctypes.byref(current))
    cuda.cuDeviceGetCount(ctypes.byref(devices))
    codes = [cuda.cuCtxSynchronize() and cuda.cuCtxSynchronize()] if current else []
    codes += [_wait_for_primary(cuda, device) for device in range(devices.value)]
    code = max(codes, default=0)
    cuda.cuGetErrorName(code, ctypes.byref(name))
    return f"{(name.value or b'CUDA error').decode()} ({code})" if code else None


def _wait_for_primary(cuda: ctypes.CDLL, device: int) -> int:
    """Creates no context where there is none."""
    flags, active, context = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
    code: int = active.value and cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    if active.value and not code:
        cuda.cuCtxPushCurrent_v2(context)
        code = cuda.cuCtxSynchronize() and cuda.cuCtxSynchronize()
        cuda.cuCtxPopCurrent_v2(ctypes.byref(context))
        cuda.cuDevicePrimaryCtxRelease_v2(device)
    return code
