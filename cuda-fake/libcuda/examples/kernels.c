#include <cuda_fake.h>

static void store(const cuda_fake_launch *launch) {
    unsigned long long address = *(unsigned long long *)launch->args[0];
    unsigned *to = launch->write(launch, address, sizeof *to);
    if (to) *to = *(unsigned *)launch->args[1];
}

const cuda_fake_kernel cuda_fake_kernels[] = {{"store", store, NULL}, {NULL, NULL, NULL}};
