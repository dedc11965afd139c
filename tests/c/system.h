/* What the C and the C++ tests need from the operating system, in one form for Linux and Windows. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
#include <fcntl.h>
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#undef near
#undef far

/* What an import by descriptor is refused with, on a device that can't share `what`. */
#define NO_SHARING(what) "no file descriptors"

static inline int open_pipe(int ends[2]) { return _pipe(ends, 4096, O_BINARY); }

/* The C library takes names in the ANSI code page, and cuda-shim takes them in UTF-8. */
#define WIDE(name, path) \
    wchar_t name[1024];  \
    MultiByteToWideChar(CP_UTF8, 0, path, -1, name, 1024)

static inline FILE *open_file(const char *path, bool writes) {
    WIDE(wide, path);
    return _wfopen(wide, writes ? L"wb" : L"rb");
}

static inline int remove_file(const char *path) {
    WIDE(wide, path);
    return _wremove(wide);
}

static inline int set_variable(const char *name, const char *value) {
    WIDE(wide_name, name);
    WIDE(wide_value, value);
    return !SetEnvironmentVariableW(wide_name, wide_value);
}

/* Windows has no fork, so a second process runs the test from its start, and finds this variable. */
static inline bool is_second_process(void) { return getenv("CUSHIM_TEST_SECOND") != NULL; }

/* Starts that process, with `errors` as its standard error. */
static inline HANDLE start_second_process(const char *value, int errors) {
    STARTUPINFOW options;
    PROCESS_INFORMATION started;
    memset(&options, 0, sizeof options);
    options.cb = sizeof options;
    options.dwFlags = STARTF_USESTDHANDLES;
    options.hStdError = (HANDLE)_get_osfhandle(errors);
    SetEnvironmentVariableA("CUSHIM_TEST_SECOND", value);
    if (!CreateProcessW(NULL, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &options, &started)) abort();
    CloseHandle(started.hThread);
    return started.hProcess;
}

static inline int exit_status_of(HANDLE process) {
    DWORD status = 99;
    WaitForSingleObject(process, INFINITE);
    GetExitCodeProcess(process, &status);
    CloseHandle(process);
    return (int)status;
}
#else
#include <sys/wait.h>

#define NO_SHARING(what) "sharing " what

static inline int open_pipe(int ends[2]) { return pipe(ends); }
static inline FILE *open_file(const char *path, bool writes) { return fopen(path, writes ? "wb" : "rb"); }
static inline int remove_file(const char *path) { return remove(path); }
static inline int set_variable(const char *name, const char *value) { return setenv(name, value, 1); }

static inline int exit_status_of(pid_t process) {
    int status;
    if (waitpid(process, &status, 0) != process) return 99;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
#endif

enum { PATH_SIZE = 1024 };

/* Gives a path that no other test has, and that is not ASCII. */
static inline void name_temporary_file(char path[PATH_SIZE]) {
    char folder[PATH_SIZE / 2] = "/tmp/";
#ifdef _WIN32
    wchar_t wide[MAX_PATH + 1];
    GetTempPathW(MAX_PATH + 1, wide);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, folder, sizeof folder, NULL, NULL);
#endif
    static unsigned count;
    snprintf(path, PATH_SIZE, "%scushim-\xc3\xa9\xe6\x97\xa5-%d-%u", folder, getpid(), count++);
}

/* Writes `text` to a new file, and gives its path. */
static inline bool write_temporary_file(char path[PATH_SIZE], const char *text) {
    name_temporary_file(path);
    FILE *file = open_file(path, true);
    return file && fputs(text, file) >= 0 && fclose(file) == 0;
}

#endif
