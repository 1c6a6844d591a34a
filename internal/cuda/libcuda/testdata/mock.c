// A stand-in for NVIDIA's driver library, which writes each call to the file named by TRANSCRIPT.
//
// It is compiled against the real cuda.h. So the compiler checks every signature here, the header's macros pick
// the versioned name of each symbol, and the structs and enumerations are the driver's own.
#include <cuda.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Handles use all 64 bits, to show any that is cut short.
#define HANDLE(type, number) ((type)(0xab00000000ull + (number)))
#define ID(handle) ((unsigned long long)(handle) - 0xab00000000ull)
#define NOTE(...) note(__func__, __VA_ARGS__)

static __thread CUcontext current;
static char pinned[64];

__attribute__((format(printf, 2, 3))) static CUresult note(const char *call, const char *format, ...) {
  FILE *file = fopen(TRANSCRIPT, "a");
  va_list args;
  va_start(args, format);
  // The suffix depends on the header's version.
  fprintf(file, "%.*s(", (int)strcspn(call, "_"), call);
  vfprintf(file, format, args);
  fprintf(file, ")\n");
  va_end(args);
  fclose(file);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == CUDA_ERROR_ECC_UNCORRECTABLE ? "CUDA_ERROR_ECC_UNCORRECTABLE" : NULL;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) { return NOTE("%u", flags); }
CUresult cuDeviceGetCount(int *count) { return *count = 2, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = 70 + ordinal, CUDA_SUCCESS; }

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, size, "Mock %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  if (device != 71) return CUDA_ERROR_INVALID_DEVICE;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return *value = 8, CUDA_SUCCESS;
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return *value = 6, CUDA_SUCCESS;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = HANDLE(CUcontext, 1);
  return NOTE("%d", device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return NOTE("%d", device); }
CUresult cuCtxPushCurrent(CUcontext context) { return current = context, NOTE("%llu", ID(context)); }

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  *context = current;
  current = NULL;
  return NOTE("%llu", ID(*context));
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  if (strcmp(image, "good") == 0) return *module = HANDLE(CUmodule, 2), CUDA_SUCCESS;
  char *log = NULL;
  void **size = NULL;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = &values[i];
  }
  *size = (void *)(intptr_t)snprintf(log, (uintptr_t)*size, "line 1: %s\n", (const char *)image);
  return CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleUnload(CUmodule module) { return NOTE("%llu", ID(module)); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  *function = HANDLE(CUfunction, 3);
  return NOTE("%llu, %s", ID(module), name);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_INVALID_VALUE;
  return NOTE("%llu, %d", ID(function), value);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  if (size == 1) return CUDA_ERROR_OUT_OF_MEMORY;
  if (size == 2) return CUDA_ERROR_ECC_UNCORRECTABLE;
  *address = HANDLE(CUdeviceptr, 4);
  return NOTE("%zu", size);
}

CUresult cuMemFree(CUdeviceptr address) { return NOTE("%llu", ID(address)); }
CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags) { return *memory = pinned, NOTE("%zu, %u", size, flags); }
CUresult cuMemFreeHost(void *memory) { return NOTE("%d", memory == pinned); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  *stream = HANDLE(CUstream, 5);
  return NOTE("%s", flags == CU_STREAM_NON_BLOCKING ? "non-blocking" : "blocking");
}

CUresult cuStreamDestroy(CUstream stream) { return NOTE("%llu", ID(stream)); }
CUresult cuStreamSynchronize(CUstream stream) { return stream == HANDLE(CUstream, 5) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return NOTE("%llu, %.*s, %llu", ID(to), (int)size, (const char *)from, ID(stream));
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  memset(to, '*', size);
  return NOTE("%llu, %llu", ID(from), ID(stream));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return NOTE("%llu, %d, %zu, %llu", ID(to), value, size, ID(stream));
}

// describe takes a kernel to have a pointer and an int.
static const char *describe(const CUDA_KERNEL_NODE_PARAMS *p) {
  static char text[200];
  snprintf(text, sizeof text, "%llu<<<%ux%ux%u, %ux%ux%u, %u>>>[%llu, %d]%s", ID(p->func), p->gridDimX, p->gridDimY,
           p->gridDimZ, p->blockDimX, p->blockDimY, p->blockDimZ, p->sharedMemBytes,
           ID(*(CUdeviceptr *)p->kernelParams[0]), *(int *)p->kernelParams[1],
           p->extra || p->kern || p->ctx ? " and more" : "");
  return text;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                        unsigned blockY, unsigned blockZ, unsigned shared, CUstream stream, void **params, void **extra) {
  CUDA_KERNEL_NODE_PARAMS p = {function, gridX, gridY, gridZ, blockX, blockY, blockZ, shared, params, extra, NULL, NULL};
  return NOTE("%s, %llu", describe(&p), ID(stream));
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = HANDLE(CUevent, 6);
  return NOTE("%s", flags == CU_EVENT_DEFAULT ? "default" : "special");
}

CUresult cuEventDestroy(CUevent event) { return NOTE("%llu", ID(event)); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return NOTE("%llu, %llu", ID(event), ID(stream)); }
CUresult cuEventSynchronize(CUevent event) { return NOTE("%llu", ID(event)); }

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  *milliseconds = 0.25f;
  return NOTE("%llu, %llu", ID(start), ID(end));
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) { return *graph = HANDLE(CUgraph, 7), NOTE("%u", flags); }
CUresult cuGraphDestroy(CUgraph graph) { return NOTE("%llu", ID(graph)); }

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *params) {
  *node = HANDLE(CUgraphNode, 8);
  return NOTE("%llu, %zu ending in %llu, %s", ID(graph), count, after ? ID(after[count - 1]) : 0, describe(params));
}

CUresult cuGraphInstantiate(CUgraphExec *exec, CUgraph graph, unsigned long long flags) {
  *exec = HANDLE(CUgraphExec, 9);
  return NOTE("%llu, %llu", ID(graph), flags);
}

CUresult cuGraphExecDestroy(CUgraphExec exec) { return NOTE("%llu", ID(exec)); }

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *params) {
  return NOTE("%llu, %llu, %s", ID(exec), ID(node), describe(params));
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) { return NOTE("%llu, %llu", ID(exec), ID(stream)); }
