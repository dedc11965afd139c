/* Preloaded into a guest. The host's kernel can't start an aarch64 program, so when a guest starts
 * one, this puts QEMU in front. These are the two calls that Rust's standard library makes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static bool is_guest(const char *program) {
    Elf64_Ehdr header = {0};
    const int file = open(program, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const bool is_whole = read(file, &header, sizeof header) == sizeof header;
    close(file);
    return is_whole && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_AARCH64;
}

/* Changes `program` and `arguments` if they are a guest's. The new list is on the caller's stack. */
#define UNDER_QEMU(program, arguments)                                \
    size_t count = 0;                                                 \
    while (arguments[count]) count++;                                 \
    const char *longer[count + 4];                                    \
    if (is_guest(program)) {                                          \
        const char *const start[] = {QEMU, "-L", ROOT, program};      \
        memcpy(longer, start, sizeof start);                          \
        memcpy(longer + 4, arguments + 1, count * sizeof *arguments); \
        program = QEMU, arguments = (char *const *)longer;            \
    }

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

int execvp(const char *program, char *const *arguments) {
    UNDER_QEMU(program, arguments)
    return NEXT(execvp)(program, arguments);
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const *arguments, char *const *variables) {
    UNDER_QEMU(program, arguments)
    return NEXT(posix_spawnp)(child, program, actions, attributes, arguments, variables);
}
