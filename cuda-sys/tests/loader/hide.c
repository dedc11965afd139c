/* An LD_AUDIT module that hides each CUDA library outside the folder ONLY from the system's loader,
 * so that the tests see the same on a machine that has a real driver or toolkit. */
#define _GNU_SOURCE
#include <link.h>
#include <string.h>

unsigned la_version(unsigned version) { return version; }

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    (void)flag;
    int outside = name[0] == '/' && strncmp(name, ONLY, strlen(ONLY)) != 0;
    return outside && strstr(name, "libcuda") ? NULL : (char *)name;
}
