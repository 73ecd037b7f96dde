"""Asks CUDA directly whether this process's context is dead. It needs no plugin."""

from __future__ import annotations

import ctypes
import os

# The same codes as the plugin's CudaCode.java calls sticky.
STICKY = {
    214: "ECC_UNCORRECTABLE",
    220: "NVLINK_UNCORRECTABLE",
    226: "CONTAINED",
    700: "ILLEGAL_ADDRESS",
    702: "LAUNCH_TIMEOUT",
    710: "ASSERT",
    714: "HARDWARE_STACK_ERROR",
    715: "ILLEGAL_INSTRUCTION",
    716: "MISALIGNED_ADDRESS",
    717: "INVALID_ADDRESS_SPACE",
    718: "INVALID_PC",
    719: "LAUNCH_FAILED",
    721: "TENSOR_MEMORY_LEAK",
    806: "MPS_RPC_FAILURE",
    810: "MPS_CLIENT_TERMINATED",
    911: "EXTERNAL_DEVICE",
    999: "UNKNOWN",
}
HARDWARE = (214, 220)
_loaded: list[ctypes.CDLL] = []


def describe(code: int) -> str:
    return f"CUDA_ERROR_{STICKY[code]} ({code})"


def dead_context_code() -> int:
    """0 if there is none. It waits for the batch's kernels, so that their fault is the batch's."""
    try:
        if not _loaded:
            _loaded.append(ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY))
    except OSError:
        return 0
    cuda, devices = _loaded[0], ctypes.c_int()
    codes = [cuda.cuDeviceGetCount(ctypes.byref(devices))]
    if codes[0] == 0:
        codes.append(cuda.cuCtxSynchronize())
        codes += [_synchronize_primary(cuda, device) for device in range(devices.value)]
    return next((code for code in codes if code in STICKY), 0)


def _synchronize_primary(cuda: ctypes.CDLL, device: int) -> int:
    """Creates no context where there is none."""
    flags, active, context = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    code: int = cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
    if code or not active.value:
        return code
    code = cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    if not code:
        code = cuda.cuCtxPushCurrent_v2(context)
        if not code:
            code = cuda.cuCtxSynchronize()
            cuda.cuCtxPopCurrent_v2(ctypes.byref(context))
        cuda.cuDevicePrimaryCtxRelease_v2(device)
    return code
