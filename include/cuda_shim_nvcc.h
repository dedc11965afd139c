/* The macros for code that nvcc compiles. cuda_shim.h includes this file there.
 *
 * A program's cudart is its own instance, so its last error and its `__global__` functions can be
 * reached only from code that is compiled into it. Names that end in `_` are not API.
 */
#ifndef CUDA_SHIM_NVCC_H
#define CUDA_SHIM_NVCC_H

#include <cuda_runtime.h>
#include <string.h>

#include "cuda_shim.h"

#define CUSHIM_QUOTE_(...) #__VA_ARGS__
#define CUSHIM_TEXT_(...) CUSHIM_QUOTE_(__VA_ARGS__)

extern "C++" {

/* Explains a runtime status, and clears it so that the next launch is not blamed for it. */
static inline int cushim_explain_(cudaError_t status) {
    if (status == cudaSuccess) return CUSHIM_SUCCESS;
    (void)cudaGetLastError();
    /* With -rdc=true, a program with no code for the GPU gets "symbol not found". */
    bool no_code = status == cudaErrorNoKernelImageForDevice || status == cudaErrorSymbolNotFound ||
                   status == cudaErrorInvalidDeviceFunction || status == cudaErrorInvalidPtx ||
                   status == cudaErrorUnsupportedPtxVersion ||
                   status == cudaErrorJitCompilerNotFound ||
                   status == cudaErrorJitCompilationDisabled;
    int device, major, minor;
    if (!no_code || cudaGetDevice(&device) ||
        cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device) ||
        cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device))
        return cushim_check_runtime(status);
    char message[512];
    snprintf(message, sizeof message,
             "this program holds no code that device %d (sm_%d%d) can run: this file was built for "
             "__CUDA_ARCH__ %s; add -gencode arch=compute_%d%d,code=sm_%d%d [%s]",
             device, major, minor, CUSHIM_TEXT_(__CUDA_ARCH_LIST__), major, minor, major, minor,
             cudaGetErrorName(status));
    return cushim_error_set(CUSHIM_ERROR_IMAGE_MISMATCH, message);
}

/* A template, so that only the files that ask get the kernel. */
template <int> static __global__ void cushim_probe_() {}

template <int N> static inline int cushim_device_code_() {
    cudaFuncAttributes attributes;
    return cushim_explain_(cudaFuncGetAttributes(&attributes, cushim_probe_<N>));
}

#ifdef _MSC_VER
#pragma warning(push)
#pragma warning(disable : 4996) /* MSVC calls getenv deprecated. */
#endif
static inline int cushim_launched_(cudaStream_t stream) {
    static const char *const setting = getenv("CUSHIM_STRICT");
    static const bool strict = setting && strcmp(setting, "1") == 0;
    cudaError_t status = cudaGetLastError();
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (strict && !status) status = cudaStreamIsCapturing(stream, &capture);
    if (strict && !status && capture == cudaStreamCaptureStatusNone)
        status = cudaStreamSynchronize(stream);
    return cushim_explain_(status);
}
#ifdef _MSC_VER
#pragma warning(pop)
#endif

template <class... Args>
static inline int cushim_kernel_of_(const cushim_context *context, void (*function)(Args...),
                                    cushim_kernel **out) {
    if (!out) return cushim_error_set(CUSHIM_ERROR_INVALID_ARGUMENT, "CUSHIM_KERNEL_OF: `out` is null");
    *out = nullptr;
    cushim_context_guard *guard;
    if (int status = cushim_context_push(context, &guard)) return status;
    cudaFunction_t raw = nullptr;
    int found = cushim_explain_(cudaGetFuncBySymbol(&raw, reinterpret_cast<const void *>(function)));
    if (int status = cushim_context_guard_pop(guard)) return status;
    if (found) return found;
    const size_t sizes[] = {sizeof(Args)..., 0};
    cushim_kernel *untyped;
    if (int status = cushim_kernel_borrow(context, raw, &untyped)) return status;
    int status = cushim_kernel_declare(untyped, sizes, sizeof...(Args), out);
    cushim_kernel_destroy(untyped);
    return status;
}
}

/// Makes a `cushim_kernel` of one of the program's own `__global__` functions, and gives the status.
/// Put a template's name in parentheses if it has a comma.
///
///     CUSHIM_CHECK(CUSHIM_KERNEL_OF(context, scale, &kernel));
#define CUSHIM_KERNEL_OF(context, function, out) cushim_kernel_of_(context, function, out)

/// Checks the program's own launch at once. After a failure it reports that, and exits. Under
/// `CUSHIM_STRICT=1` it also waits for the stream, unless that is capturing. An earlier runtime error that
/// nobody collected is reported here too.
///
///     CUSHIM_CHECK_LAUNCH(stream, scale<<<grid, block, 0, stream>>>(data, n));
#define CUSHIM_CHECK_LAUNCH(stream, ...) \
    CUSHIM_CHECK_(#__VA_ARGS__, ((__VA_ARGS__), cushim_launched_(stream)))
/// `CUSHIM_CHECK_LAUNCH` that returns the status from your function, in place of exiting.
#define CUSHIM_TRY_LAUNCH(stream, ...) \
    CUSHIM_TRY_(#__VA_ARGS__, ((__VA_ARGS__), cushim_launched_(stream)))
/// `CUSHIM_CHECK_LAUNCH` that gives the status as a value, in place of exiting.
#define CUSHIM_REPORT_LAUNCH(stream, ...) \
    CUSHIM_REPORT_(#__VA_ARGS__, ((__VA_ARGS__), cushim_launched_(stream)))

/// Checks that this file was built for the runtime's current device, and if not names the `-gencode`
/// flag and exits. Call it first in `main`: such a program can crash on a `__managed__` variable with no
/// launch.
#define CUSHIM_CHECK_DEVICE_CODE() CUSHIM_CHECK_("the check for device code", cushim_device_code_<0>())
/// `CUSHIM_CHECK_DEVICE_CODE` that returns the status from your function, in place of exiting.
#define CUSHIM_TRY_DEVICE_CODE() CUSHIM_TRY_("the check for device code", cushim_device_code_<0>())
/// `CUSHIM_CHECK_DEVICE_CODE` that gives the status as a value, in place of exiting.
#define CUSHIM_REPORT_DEVICE_CODE() CUSHIM_REPORT_("the check for device code", cushim_device_code_<0>())

#endif
