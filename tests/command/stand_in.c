/* A driver and a runtime that give a version and no more, or with WRONG, a saxpy that does nothing. */
#include <cuda_fake.h>

#ifdef WRONG
static void nothing(const cuda_fake_launch *launch) { (void)launch; }
const cuda_fake_kernel cuda_fake_kernels[] = {
    {.name = "saxpy", .run = nothing},  {.name = "empty4", .run = nothing},
    {.name = "mix", .run = nothing},    {.name = NULL},
};
#else
/* The toolkit's stub answers every call with 34. */
#ifndef STATUS
#define STATUS 0
#endif
int cuDriverGetVersion(int *version) { return *version = VERSION, STATUS; }
int cudaRuntimeGetVersion(int *version) { return *version = VERSION, STATUS; }
#endif
