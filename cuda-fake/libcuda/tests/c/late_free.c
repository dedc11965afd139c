/* Frees in a static destructor, after the driver has shut down; with an argument, not at all. */
#include "driver.h"

static unsigned long long memory;

__attribute__((destructor)) static void clean_up(void) {
    printf("free: %d\n", cuMemFree_v2(memory));
    cuDevicePrimaryCtxRelease_v2(0);
}

int main(int argc, char **argv) {
    void *context;
    (void)argv;
    EXPECT(cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0);
    EXPECT(cuCtxSetCurrent(context) == 0 && cuMemAlloc_v2(&memory, 100) == 0);
    if (argc > 1) memory = 0;
    return 0;
}
