/* Prints, for each name, whether dlsym finds it in libcuda.so.1. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return 1;
    for (int i = 1; i < argc; i++) printf("%s ", dlsym(driver, argv[i]) || !dlerror() ? "found" : "absent");
    return 0;
}
