/* Stands in for any of the libraries. VERSION is what it reports; STATUS is what every call returns. */
#include <stdio.h>

#ifdef _WIN32
#include <windows.h>
#define BUILTINS "nvrtc-builtins64_%d%d.dll"
#define dlopen(name, flags) LoadLibraryA(name)
#define pthread_self GetCurrentThreadId
#else
#include <dlfcn.h>
#include <pthread.h>
#define BUILTINS "libnvrtc-builtins.so.%d.%d"
#endif

#ifndef STATUS
#define STATUS 0
#endif
#ifndef VERSION_STATUS
#define VERSION_STATUS STATUS
#endif

int cuDriverGetVersion(int *version) {
    *version = VERSION;
    return VERSION_STATUS;
}

int cudaRuntimeGetVersion(int *version) { return cuDriverGetVersion(version); }

int cuInit(unsigned flags) {
    printf("cuInit(%u) ran in %d\n", flags, VERSION);
    fflush(stdout);
    return STATUS;
}

int cuDeviceGetCount(int *count) {
    *count = VERSION;
    return STATUS;
}

int cudaGetDeviceCount(int *count) { return cuDeviceGetCount(count); }

int cudaMemAdvise(void) {
    printf("cudaMemAdvise ran in %d\n", VERSION);
    fflush(stdout);
    return STATUS;
}

/* Takes arguments on the stack too, and succeeds only if each arrives in its place. */
int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void *stream, void **params, void **extra) {
    return !(function == (void *)1 && gx == 2 && gy == 3 && gz == 4 && bx == 5 && by == 6 &&
             bz == 7 && shared == 8 && stream == (void *)9 && params == (void **)16 &&
             extra == (void **)24);
}

int nvrtcVersion(int *major, int *minor) {
    *major = VERSION / 1000, *minor = VERSION % 1000 / 10;
    return VERSION_STATUS;
}

/* Like NVRTC 13.0, it asks for its builtins by name and has no search path of its own. */
int nvrtcCompileProgram(void) {
    char name[64];
    snprintf(name, sizeof name, BUILTINS, VERSION / 1000, VERSION % 1000 / 10);
    return dlopen(name, RTLD_NOW) ? STATUS : 7;
}

#if VERSION >= 12030
int nvJitLinkVersion(int *major, int *minor) { return nvrtcVersion(major, minor); }
int nvJitLinkCreate(void) { return STATUS; }
int nvJitLinkComplete(void) { return STATUS; }
#else
int __nvJitLinkCreate_12_0(void) { return STATUS; }
int __nvJitLinkComplete_12_0(void) { return STATUS; }
#endif

/* NVIDIA's driver exports this for the debugger. */
#ifdef DEBUGGER
void cudbgGetAPI(void) {}
#endif

#ifdef LOG
int cuLogsDumpToMemory(void *from, char *text, size_t *size, unsigned flags) {
    unsigned long thread = pthread_self();
    *size = snprintf(text, *size,
                     "[1:00][%lu][CUDA][E] the reason\n"
                     "[1:00][%lu][CUDA][E] Returning %d (NAME) from cuDeviceGetCount\n",
                     thread, thread, STATUS);
    return LOG;
}
#endif

#ifdef UNRESOLVED
int nobody_defines_this(void);
int cuCtxSynchronize(void) { return nobody_defines_this(); }
#endif
