/* Controls cuda-fake, a test double for the CUDA driver. See docs/testing-without-a-gpu.md.
 *
 * The types need no library. The functions are in the fake's libcuda.so.1 or nvcuda.dll, and not in
 * NVIDIA's. Those that return int give 0, or print the cause to standard error and give -1.
 */
#ifndef CUDA_FAKE_H
#define CUDA_FAKE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Where the elements behind a texture or surface object are. Slices follow one another.
typedef struct cuda_fake_texels {
    /// The device address of the first element.
    unsigned long long address;
    /// The bytes from the start of one row to the next.
    size_t pitch;
    /// The bytes in one element.
    size_t element_size;
    /// The width, height and depth in elements, each at least 1.
    size_t size[3];
} cuda_fake_texels;

/// One launch of a kernel. It and the addresses that it gives are valid until the kernel returns.
typedef struct cuda_fake_launch {
    /// The size of this struct, which may grow.
    size_t size;
    /// The blocks along x, y and z.
    unsigned grid[3];
    /// A block's threads along x, y and z.
    unsigned block[3];
    /// The bytes of dynamic shared memory for each block.
    unsigned shared_bytes;
    /// A pointer to each argument.
    void *const *args;
    /// The length of `args`.
    size_t arg_count;
    /// The host address of `bytes` of device memory. If they are not all in one live allocation
    /// that the device can reach, it gives NULL and raises a sticky illegal-address fault.
    void *(*memory)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
    /// The host address of a variable in the kernel's module, or NULL and a sticky fault.
    void *(*global)(const struct cuda_fake_launch *, const char *name);
    /// Raises the CUresult `code` as a sticky fault, as a trap does.
    void (*fault)(const struct cuda_fake_launch *, unsigned code);
    /// The numbers of the multiprocessors that it may run on, in order: its green context's, or all.
    const unsigned *multiprocessors;
    /// The length of `multiprocessors`.
    size_t multiprocessor_count;
    /// The elements of a texture or surface object. If it is not live, zeros and a sticky fault.
    cuda_fake_texels (*texels)(const struct cuda_fake_launch *, unsigned long long object);
    /// Like `memory`, and tells race reports that the kernel only reads the bytes.
    const void *(*read)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
    /// Like `memory`, and tells race reports that the kernel writes the bytes, and may read them too.
    void *(*write)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
    /// Like `memory`, and tells race reports that the kernel uses only atomic instructions on the bytes.
    void *(*atomic)(const struct cuda_fake_launch *, unsigned long long address, size_t bytes);
} cuda_fake_launch;

/// A host function that stands in for the kernel called `name`. It runs once per launch, on any
/// thread, and must call neither the driver nor the functions below.
typedef struct cuda_fake_kernel {
    /// The kernel's symbol, which is mangled unless it is `extern "C"`.
    const char *name;
    /// Does the work of the whole grid.
    void (*run)(const cuda_fake_launch *);
    /// The size of each argument, ended by 0. Only a compressed fatbin or Tile IR needs it.
    const size_t *arg_sizes;
} cuda_fake_kernel;

#ifdef _WIN32
#define CUDA_FAKE_EXPORT_ __declspec(dllexport)
#else
#define CUDA_FAKE_EXPORT_ __attribute__((visibility("default")))
#endif

/// A shared object or DLL named in CUDA_FAKE_KERNELS defines this table, ended by a null name. This
/// declaration exports it, so the definition needs no attribute.
extern CUDA_FAKE_EXPORT_ const cuda_fake_kernel cuda_fake_kernels[];

/// Registers a table like `cuda_fake_kernels`, replacing kernels of the same names.
int cuda_fake_register_kernels(const cuda_fake_kernel *table);

/// Overrides the variable `CUDA_FAKE_<name>`, as in `cuda_fake_set("DEVICES", "cc=8.6;pools=0")`.
/// It must come before the first driver call.
int cuda_fake_set(const char *name, const char *value);

/// Makes the nth call of `function` from now return the CUresult `code`; 1 is the next. `function`
/// is a symbol (cuMemAlloc_v2), a plain name (cuMemAlloc) or "*" for any function.
int cuda_fake_fail_nth(const char *function, unsigned long long n, unsigned code);

/// Acts as if a kernel had faulted with the CUresult `code`.
int cuda_fake_raise_fault(unsigned code);

/// No queued work starts until each pause has had its resume. A call that waits for work blocks.
void cuda_fake_pause(void);
/// Undoes one `cuda_fake_pause`.
int cuda_fake_resume(void);

/// Is given each line of a list. The text is valid until it returns.
typedef void (*cuda_fake_visitor)(const char *text, void *data);

/// Gives `visit`, which may be NULL, a line for each object that has not been released. It returns how
/// many there are.
size_t cuda_fake_leaks(cuda_fake_visitor visit, void *data);

/// Gives `visit`, which may be NULL, a line for each misuse of the driver so far. It returns how many
/// there were.
size_t cuda_fake_misuses(cuda_fake_visitor visit, void *data);

/// Like `cuda_fake_misuses`, and then forgets them, so that they don't fail a test that expects them.
size_t cuda_fake_take_misuses(cuda_fake_visitor visit, void *data);

/// Runs `run(data)`, then gives `visit`, which may be NULL, the symbol of each driver call that this
/// thread made meanwhile. It returns how many there were.
size_t cuda_fake_trace(void (*run)(void *data), cuda_fake_visitor visit, void *data);

/// The unreleased retains of a device's primary context, or -1 if there is no such device.
int cuda_fake_primary_retain_count(int device);

#ifdef __cplusplus
}
#endif

#endif
