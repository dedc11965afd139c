/* CUDA's libraries, which give a version and no more, or with WRONG, a saxpy that does nothing. */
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
int nvrtcVersion(int *major, int *minor) { return *major = VERSION / 1000, *minor = VERSION % 1000 / 10, STATUS; }
int nvJitLinkVersion(int *major, int *minor) { return nvrtcVersion(major, minor); }
int nvJitLinkCreate(void) { return STATUS; }
#endif
