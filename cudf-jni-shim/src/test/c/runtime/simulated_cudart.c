// Stands in for NVIDIA's libcudart under PyTorch, since the real one accepts only a genuine driver.
// It makes the driver calls that the real one would. The two use the same numbers for their errors.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local CUresult last_error;

static cudaError_t noted(CUresult code) {
  if (code) last_error = code;
  return (cudaError_t)code;
}

static CUresult start(void) {
  int count;
  return cuDeviceGetCount(&count) ? cuInit(0) : CUDA_SUCCESS;
}

// The runtime makes the primary context current at a thread's first call that needs one.
static CUresult enter(void) {
  CUcontext context = NULL;
  CUresult code = start();
  if (!code) code = cuCtxGetCurrent(&context);
  if (code || context) return code;
  code = cuDevicePrimaryCtxRetain(&context, 0);
  return code ? code : cuCtxSetCurrent(context);
}

#define IN_CONTEXT(call) noted(enter() ?: (call))

cudaError_t cudaGetLastError(void) {
  CUresult code = last_error;
  if (code != CUDA_ERROR_ILLEGAL_ADDRESS) last_error = CUDA_SUCCESS;
  return (cudaError_t)code;
}

const char *cudaGetErrorString(cudaError_t code) {
  const char *text;
  cuGetErrorString((CUresult)code, &text);
  return text;
}

cudaError_t cudaDriverGetVersion(int *version) { return noted(cuDriverGetVersion(version)); }
cudaError_t cudaGetDeviceCount(int *count) { return *count = 1, noted(start()); }
cudaError_t cudaGetDevice(int *device) { return *device = 0, noted(start()); }
cudaError_t cudaSetDevice(int device) { return IN_CONTEXT(CUDA_SUCCESS); }
cudaError_t cudaMalloc(void **memory, size_t bytes) { return IN_CONTEXT(cuMemAlloc((CUdeviceptr *)memory, bytes)); }
cudaError_t cudaFree(void *memory) { return IN_CONTEXT(cuMemFree((CUdeviceptr)memory)); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return IN_CONTEXT(cuStreamSynchronize(stream)); }

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return IN_CONTEXT(kind == cudaMemcpyHostToDevice ? cuMemcpyHtoD((CUdeviceptr)to, from, bytes)
                                                   : cuMemcpyDtoH(to, (CUdeviceptr)from, bytes));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  return *least = 0, *greatest = -1, cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *device, int ordinal) {
  *device = (struct cudaDeviceProp){.name = "simulated GPU",
                                    .major = 8,
                                    .warpSize = 32,
                                    .multiProcessorCount = 1,
                                    .maxThreadsPerBlock = 1024,
                                    .maxThreadsPerMultiProcessor = 1024,
                                    .maxThreadsDim = {1024, 1024, 64},
                                    .maxGridSize = {65535, 65535, 65535},
                                    .totalGlobalMem = (size_t)16 << 30};
  return cudaSuccess;
}

static CUresult launch_nothing(void) {
  CUmodule module;
  CUfunction kernel;
  return cuModuleLoadData(&module, "simulated") ?: cuModuleGetFunction(&kernel, module, "nothing")
      ?: cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream) {
  return IN_CONTEXT(launch_nothing());
}

// What nvcc's generated code calls around each library's kernels and each launch.
void *__cudaRegisterFatBinary(void *binary) { return binary; }
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }
