/* Makes two allocations and frees them, with the fault that its first argument names. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "../c/driver.h"

static const char *way;

static int is(const char *name) { return strcmp(way, name) == 0; }

static int allocate_two(void) {
    unsigned long long first, second;
    if (cuMemAlloc_v2(&first, 100)) return 1;
    if (cuMemAlloc_v2(&second, 200)) {
        if (!is("careless")) cuMemFree_v2(first);
        return 2;
    }
    cuMemFree_v2(second);
    if (!is("leak")) cuMemFree_v2(first);
    if (is("misuse")) cuMemFree_v2(first);
    return 0;
}

int main(int argc, char **argv) {
    void *context;
    int status;
    way = argv[1];
    if (is("idle")) return 0;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0)) return 3;
    status = cuCtxSetCurrent(context) ? 3 : allocate_two();
    cuDevicePrimaryCtxRelease_v2(0);

    if (is("crash")) raise(SIGKILL);
    if (is("hang")) pause();
    if (is("vanish")) _exit(0);
    if (is("echo"))
        for (int i = 2; i < argc; i++) printf("<%s>", argv[i]);
    if (is("journal")) {
        FILE *journal = fopen("journal", "a");
        fprintf(journal, "%s:%d:%s ", getenv("CUDA_FAKE_SEED"), status, getenv("CUDA_FAKE_RACES"));
    }
    return is("fail") ? 7 : status;
}
