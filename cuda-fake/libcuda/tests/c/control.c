/* Uses every function of cuda_fake.h. */
#include <cuda_fake.h>
#include <string.h>

#include "driver.h"

static void sum(const cuda_fake_launch *launch) {
    unsigned *to = launch->memory(launch, *(unsigned long long *)launch->args[0], sizeof *to);
    unsigned *base = launch->global(launch, "base");
    EXPECT(launch->size == sizeof *launch && launch->arg_count == 1);
    *to = *base + launch->grid[2] + launch->block[1] + launch->shared_bytes;
}

static void append(const char *text, void *lines) { strcat(strcat(lines, text), "\n"); }

static void initialise(void *unused) {
    (void)unused;
    EXPECT(cuInit(0) == 0);
}

int main(void) {
    static const cuda_fake_kernel kernels[] = {{"sum", sum, NULL}, {NULL, NULL, NULL}};
    static char lines[4096];
    void *context, *module, *kernel;
    unsigned long long number;
    unsigned result;
    void *args[] = {&number};

    EXPECT(cuda_fake_set("DEVICES", "2") == 0 && cuda_fake_set("DRIVER_VERSION", "12040") == 0);
    EXPECT(cuda_fake_set("SEED", "x") == -1 && cuda_fake_set(NULL, "1") == -1);
    EXPECT(cuda_fake_register_kernels(kernels) == 0 && cuda_fake_register_kernels(NULL) == -1);
    EXPECT(cuda_fake_trace(initialise, append, lines) == 1 && strcmp(lines, "cuInit\n") == 0);
    EXPECT(cuda_fake_set("SEED", "1") == -1);

    EXPECT(cuDevicePrimaryCtxRetain(&context, 1) == 0 && cuCtxSetCurrent(context) == 0);
    EXPECT(cuda_fake_primary_retain_count(1) == 1 && cuda_fake_primary_retain_count(2) == -1);
    EXPECT(cuda_fake_fail_nth("cuMemAlloc", 1, 2) == 0 && cuda_fake_fail_nth("free", 1, 2) == -1);
    EXPECT(cuMemAlloc_v2(&number, 4) == 2 && cuMemAlloc_v2(&number, 4) == 0);
    EXPECT(cuda_fake_leaks(append, lines) == 2 && strstr(lines, "device memory"));

    EXPECT(cuModuleLoadData(&module, ".version 7.0 .target sm_60 .global .u32 base = 1000;"
                                     ".entry sum(.param .u64 to) { ret; }") == 0);
    EXPECT(cuModuleGetFunction(&kernel, module, "sum") == 0);
    cuda_fake_pause();
    EXPECT(cuLaunchKernel(kernel, 1, 1, 2, 1, 30, 1, 400, NULL, args, NULL) == 0);
    for (int i = 0; i < 100; i++) EXPECT(cuStreamQuery(NULL) == 600);
    EXPECT(cuda_fake_resume() == 0 && cuda_fake_resume() == -1);
    EXPECT(cuMemcpyDtoH_v2(&result, number, 4) == 0 && result == 1432);

    EXPECT(cuMipmappedArrayDestroy(NULL) == 801 && cuLogsCurrent(&result, 0) == 500);
    EXPECT(cuda_fake_misuses(append, lines) == 2 && strstr(lines, "cuMipmappedArrayDestroy is not modelled"));
    EXPECT(strstr(lines, "newer than the driver in cuLogsCurrent"));
    EXPECT(cuda_fake_take_misuses(NULL, NULL) == 2 && cuda_fake_misuses(NULL, NULL) == 0);
    EXPECT(cuda_fake_raise_fault(0) == -1 && cuda_fake_raise_fault(719) == 0);
    EXPECT(cuCtxSynchronize() == 719);
    return 0;
}
