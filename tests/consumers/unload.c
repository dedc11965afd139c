/* Exits with 0 if the library named in the first argument stays loaded after dlclose. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library || dlclose(library) != 0) return fprintf(stderr, "%s\n", dlerror()), 1;
    if (!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD)) return fputs("it was unloaded\n", stderr), 1;
    return 0;
}
