/* Exits with 0 if the library named in the first argument stays loaded after it is closed. */
#include <stdio.h>

#ifdef _WIN32
#include <windows.h>
#define OPEN(name) LoadLibraryA(name)
#define CLOSE(library) FreeLibrary((HMODULE)library)
#define IS_LOADED(name) GetModuleHandleA(name)
#else
#include <dlfcn.h>
#define OPEN(name) dlopen(name, RTLD_NOW)
#define CLOSE(library) (dlclose(library) == 0)
#define IS_LOADED(name) dlopen(name, RTLD_NOW | RTLD_NOLOAD)
#endif

int main(int argc, char **argv) {
    void *library = argc == 2 ? OPEN(argv[1]) : NULL;
    if (!library || !CLOSE(library)) return fputs("it can't be opened and closed\n", stderr), 1;
    if (!IS_LOADED(argv[1])) return fputs("it was unloaded\n", stderr), 1;
    return 0;
}
