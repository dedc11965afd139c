/* A Windows program that runs the host's COMPILER, for tests that build libraries as they go. */
#include <windows.h>

#include <stdlib.h>
#include <wchar.h>

/* Wine exports these two for its own tools. */
typedef char *(*unix_name)(const wchar_t *path);
typedef LONG (*unix_spawn)(char *const arguments[], int wait);

static void *wine_function(const char *library, const char *name) {
    return (void *)GetProcAddress(GetModuleHandleA(library), name);
}

static char *for_host(const wchar_t *argument) {
    if (argument[0] != L'-')
        return ((unix_name)wine_function("kernel32", "wine_get_unix_file_name"))(argument);
    const int size = WideCharToMultiByte(CP_UTF8, 0, argument, -1, NULL, 0, NULL, NULL);
    char *text = malloc(size);
    WideCharToMultiByte(CP_UTF8, 0, argument, -1, text, size, NULL, NULL);
    return text;
}

int wmain(int count, wchar_t **given) {
    char **arguments = calloc(count + 1, sizeof *arguments);
    arguments[0] = COMPILER;
    for (int i = 1; i < count; i++) arguments[i] = for_host(given[i]);
    return ((unix_spawn)wine_function("ntdll", "__wine_unix_spawnvp"))(arguments, TRUE);
}
