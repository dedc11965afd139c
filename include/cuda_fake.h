/* Controls cuda-fake, a test double for the CUDA driver. See docs/testing-without-a-gpu.md.
 *
 * The types need no library. The functions are in the fake's libcuda.so.1, and not in NVIDIA's.
 * Those that return int give 0, or print the cause to standard error and give -1.
 */
#ifndef CUDA_FAKE_H
#define CUDA_FAKE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where the elements behind a texture or surface object are. Slices follow one another. */
typedef struct cuda_fake_texels {
    unsigned long long address; /* of the first, on the device */
    size_t pitch, element_size; /* in bytes */
    size_t size[3];             /* the width, height and depth in elements, each at least 1 */
} cuda_fake_texels;

/* One launch of a kernel. It and the addresses that it gives are valid until the kernel returns. */
typedef struct cuda_fake_launch {
    size_t size; /* of this struct, which may grow */
    unsigned grid[3], block[3], shared_bytes;
    void *const *args; /* a pointer to each argument */
    size_t arg_count;
    /* The host address of `bytes` of device memory. If they are not all in one live allocation
     * that the device can reach, it gives NULL and raises a sticky illegal-address fault. */
    void *(*memory)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
    /* The host address of a variable in the kernel's module, or NULL and a sticky fault. */
    void *(*global)(const struct cuda_fake_launch *, const char *name);
    /* Raises the CUresult `code` as a sticky fault, as a trap does. */
    void (*fault)(const struct cuda_fake_launch *, unsigned code);
    /* The numbers of the multiprocessors that it may run on, in order: its green context's, or all. */
    const unsigned *multiprocessors;
    size_t multiprocessor_count;
    /* The elements of a texture or surface object. If it is not live, zeros and a sticky fault. */
    cuda_fake_texels (*texels)(const struct cuda_fake_launch *, unsigned long long object);
    /* Like `memory`, and they tell race reports what the kernel does with the bytes: it only reads
     * them; it writes them, and may read them too; or it uses only atomic instructions on them. */
    const void *(*read)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
    void *(*write)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
    void *(*atomic)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
} cuda_fake_launch;

/* A host function that stands in for the kernel called `name`. It runs once per launch, on any
 * thread, and must call neither the driver nor the functions below. */
typedef struct cuda_fake_kernel {
    const char *name;
    void (*run)(const cuda_fake_launch *);
    /* The size of each argument, ended by 0. Only a compressed fatbin or Tile IR needs it. */
    const size_t *arg_sizes;
} cuda_fake_kernel;

/* A shared object named in CUDA_FAKE_KERNELS defines this table, ended by a null name. */
extern const cuda_fake_kernel cuda_fake_kernels[];

/* Registers such a table, replacing kernels of the same names. */
int cuda_fake_register_kernels(const cuda_fake_kernel *table);

/* Overrides the variable CUDA_FAKE_<name>, as in cuda_fake_set("DEVICES", "cc=8.6;pools=0").
 * It must come before the first driver call. */
int cuda_fake_set(const char *name, const char *value);

/* Makes the nth call of `function` from now return the CUresult `code`; 1 is the next. `function`
 * is a symbol (cuMemAlloc_v2), a plain name (cuMemAlloc) or "*" for any function. */
int cuda_fake_fail_nth(const char *function, unsigned long long n, unsigned code);

/* Acts as if a kernel had faulted with the CUresult `code`. */
int cuda_fake_raise_fault(unsigned code);

/* No queued work starts until each pause has had its resume. A call that waits for work blocks. */
void cuda_fake_pause(void);
int cuda_fake_resume(void);

/* Is given each line of a list. The text is valid until it returns. */
typedef void (*cuda_fake_visitor)(const char *text, void *data);

/* These two return the length of the list. `visit` may be NULL. */
size_t cuda_fake_leaks(cuda_fake_visitor visit, void *data);
size_t cuda_fake_misuses(cuda_fake_visitor visit, void *data);

/* Like cuda_fake_misuses, and then forgets them, so that they don't fail a test that expects them. */
size_t cuda_fake_take_misuses(cuda_fake_visitor visit, void *data);

/* Runs `run(data)`, then gives `visit`, which may be NULL, the symbol of each driver call that this
 * thread made meanwhile. It returns how many there were. */
size_t cuda_fake_trace(void (*run)(void *data), cuda_fake_visitor visit, void *data);

/* The unreleased retains of a device's primary context, or -1 if there is no such device. */
int cuda_fake_primary_retain_count(int device);

#ifdef __cplusplus
}
#endif

#endif
