"""Real CUDA libraries over the simulated driver. This module runs in the workers.

Each function copies a number to the device, launches a kernel that does nothing, and copies the
number back. It raises if a call fails, as the library's own users would have it.
"""

import ctypes

import numpy as np

FAIL_NEXT_KERNEL = 10  # As in workload_api.h.
PTX = b"simulated\0"
_kept = {}


def doom_the_next_kernel():
    ctypes.CDLL("libcuda.so.1").simulated_control(FAIL_NEXT_KERNEL, 700)


def bindings(value, before_launch):
    from cuda.bindings import driver

    def checked(answer):
        if answer[0]:
            raise RuntimeError(answer[0].name)
        return answer[-1]

    checked(driver.cuInit(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(0))))
    there, back = checked(driver.cuMemAlloc(8)), np.full(1, -1)
    checked(driver.cuMemcpyHtoD(there, np.full(1, value), 8))
    kernel = checked(driver.cuModuleGetFunction(checked(driver.cuModuleLoadData(PTX)), b"nothing"))
    before_launch()
    checked(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0))
    checked(driver.cuMemcpyDtoH(back, there, 8))
    return int(back[0])


def pycuda(value, before_launch):
    """In a context of its own, which it pushes and pops."""
    from pycuda import driver

    driver.init()
    if "pycuda" not in _kept:
        _kept["pycuda"] = driver.Device(0).make_context()
        driver.Context.pop()
    _kept["pycuda"].push()
    try:
        there, back = driver.to_device(np.full(1, value)), np.full(1, -1)
        kernel = driver.module_from_buffer(PTX).get_function("nothing")
        before_launch()
        kernel(there, block=(1, 1, 1))
        driver.memcpy_dtoh(back, there)
        return int(back[0])
    finally:
        driver.Context.pop()


def numba(value, before_launch):
    from numba import cuda

    def nothing(array):
        array[0] += 0

    if "numba" not in _kept:
        _kept["numba"] = cuda.jit(nothing)
    there = cuda.to_device(np.full(1, value))
    before_launch()
    _kept["numba"][1, 1](there)
    return int(there.copy_to_host()[0])
