/* A plain driver-API program with a bug: it downloads on one stream what a kernel computes on
 * another, and waits for the kernel only if it is given an argument. A GPU often hides that. */
#include <cuda.h>
#include <stdio.h>

static const char PTX[] =
    ".version 7.0\n.target sm_60\n.address_size 64\n"
    ".visible .entry store(.param .u64 to, .param .u32 value) {\n"
    "  .reg .u64 %to; .reg .u32 %value;\n"
    "  ld.param.u64 %to, [to]; ld.param.u32 %value, [value];\n"
    "  st.u32 [%to], %value; ret;\n"
    "}\n";

static CUresult status;

static int report(const char *call, CUresult code) {
    if (code != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, (int)code);
        status = code;
    }
    return code == CUDA_SUCCESS;
}

#define OK(call) report(#call, call)

int main(int argc, char **argv) {
    CUcontext context;
    CUmodule module = NULL;
    CUfunction store;
    CUstream compute = NULL, download = NULL;
    CUevent computed = NULL;
    CUdeviceptr number = 0;
    unsigned value = 42, result = 0;
    void *args[] = {&number, &value};
    (void)argv;

    if (!OK(cuInit(0)) || !OK(cuDevicePrimaryCtxRetain(&context, 0))) return 2;
    if (OK(cuCtxSetCurrent(context)) && OK(cuModuleLoadData(&module, PTX)) &&
        OK(cuModuleGetFunction(&store, module, "store")) &&
        OK(cuStreamCreate(&compute, CU_STREAM_NON_BLOCKING)) &&
        OK(cuStreamCreate(&download, CU_STREAM_NON_BLOCKING)) &&
        OK(cuEventCreate(&computed, CU_EVENT_DISABLE_TIMING)) &&
        OK(cuMemAlloc(&number, sizeof value)) &&
        OK(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, compute, args, NULL)) &&
        OK(cuEventRecord(computed, compute)) &&
        (argc < 2 || OK(cuStreamWaitEvent(download, computed, 0))) &&
        OK(cuMemcpyDtoHAsync(&result, number, sizeof result, download)) &&
        OK(cuStreamSynchronize(download)))
        printf("%s: %u\n", result == value ? "right" : "wrong", result);

    if (number) OK(cuMemFree(number));
    if (computed) OK(cuEventDestroy(computed));
    if (download) OK(cuStreamDestroy(download));
    if (compute) OK(cuStreamDestroy(compute));
    if (module) OK(cuModuleUnload(module));
    OK(cuDevicePrimaryCtxRelease(0));
    return status != CUDA_SUCCESS ? 2 : result != value;
}
