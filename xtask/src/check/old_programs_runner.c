/* Runs the C test of release 0.3.0 that the first argument names, on the fake. */
#define _GNU_SOURCE
#include <cuda_shim.h>
#include <dlfcn.h>

bool rig_on_gpu(void) { return false; }

const char *rig_ptx(void) {
    static char ptx[1 << 16];
    FILE *file = ptx[0] ? NULL : fopen("kernels/kernels.ptx", "rb");
    if (file && (fread(ptx, 1, sizeof ptx - 1, file) == 0 || fclose(file) != 0)) abort();
    return ptx;
}

static void call(void *library, const char *name) { ((void (*)(void))dlsym(library, name))(); }

void rig_pause_fake(bool paused) {
    call(dlopen(getenv("CUDA_SYS_DRIVER"), RTLD_NOW), paused ? "cuda_fake_pause" : "cuda_fake_resume");
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    call(RTLD_DEFAULT, argv[1]);
    return 0;
}
