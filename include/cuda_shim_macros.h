/* The macros of cuda_shim.h, which includes this file. Names that end in `_` are not API.
 *
 * | After a report | A shim call     | Your `CUresult`        | Your `cudaError_t`      |
 * |----------------|-----------------|------------------------|-------------------------|
 * | exit           | `CUSHIM_CHECK`  | `CUSHIM_CHECK_DRIVER`  | `CUSHIM_CHECK_RUNTIME`  |
 * | return         | `CUSHIM_TRY`    | `CUSHIM_TRY_DRIVER`    | `CUSHIM_TRY_RUNTIME`    |
 * | go on          | `CUSHIM_REPORT` | `CUSHIM_REPORT_DRIVER` | `CUSHIM_REPORT_RUNTIME` |
 *
 * Each evaluates its call once. The last row are expressions, whose value is the status. A report
 * goes to stderr, unless you define `CUSHIM_ERROR_HANDLER`.
 */
#ifndef CUDA_SHIM_MACROS_H
#define CUDA_SHIM_MACROS_H

#include <stdio.h>
#include <stdlib.h>

#include "cuda_shim.h"
#include "cuda_shim_each.h"

/* Defined here, since its alignment has to be spelled for each compiler. Where a kernel takes a map
 * inside a struct, declare that field as your cuda.h's CUtensorMap, whose alignment may be larger. */
#ifdef _MSC_VER
struct __declspec(align(64)) cushim_tensor_map {
#else
struct __attribute__((aligned(64))) cushim_tensor_map {
#endif
    /// Of no meaning to the caller.
    uint64_t opaque[16];
};

/// What a handler is given. It may gain fields.
typedef struct cushim_failure {
    /// What the call returned.
    int status;
    /// Whether only a new process can use the GPU again.
    bool is_fatal;
    /// The cause and the cure. It lasts until the thread's next failure.
    const char *message;
    /// The text of the macro's argument.
    const char *call;
    /// The source file in which the macro was used.
    const char *file;
    /// The line in that file.
    int line;
} cushim_failure;

/// The default handler, which prints the failure to stderr.
static inline void cushim_failure_print(const cushim_failure *failure) {
    fprintf(stderr, "%s:%d: %s failed\n  %s\n", failure->file, failure->line, failure->call,
            failure->message);
}

#ifndef CUSHIM_ERROR_HANDLER
/// The function that the macros report a failure to. To have your own, define this before the include,
/// as the name of a `void f(const cushim_failure *)` that is declared before its first use. It may log,
/// throw or `longjmp`; if it returns to `CUSHIM_CHECK`, the program exits.
#define CUSHIM_ERROR_HANDLER cushim_failure_print
#endif

static inline int cushim_report_(int status, void (*handler)(const cushim_failure *),
                                 const char *call, const char *file, int line) {
    if (status != CUSHIM_SUCCESS) {
        /* A status from the caller's own function must not get an older failure's text. */
        bool known = status == cushim_error_code();
        const char *message = known ? cushim_error_message() : cushim_status_name(status);
        cushim_failure failure = {status, known && cushim_error_is_fatal(), message, call, file, line};
        handler(&failure);
    }
    return status;
}

static inline int cushim_driver_(int status) { return status ? cushim_check_driver(status) : 0; }
static inline int cushim_runtime_(int status) { return status ? cushim_check_runtime(status) : 0; }

#ifdef __cplusplus
#define CUSHIM_INT_(...) static_cast<int>(__VA_ARGS__)
#else
#define CUSHIM_INT_(...) ((int)(__VA_ARGS__))
#endif
#define CUSHIM_DRIVER_(...) cushim_driver_(CUSHIM_INT_(__VA_ARGS__))
#define CUSHIM_RUNTIME_(...) cushim_runtime_(CUSHIM_INT_(__VA_ARGS__))

#define CUSHIM_REPORT_(text, ...) \
    cushim_report_((__VA_ARGS__), CUSHIM_ERROR_HANDLER, text, __FILE__, __LINE__)
#define CUSHIM_CHECK_(text, ...)                                   \
    do {                                                           \
        if (CUSHIM_REPORT_(text, __VA_ARGS__)) exit(EXIT_FAILURE); \
    } while (0)
#define CUSHIM_TRY_(text, ...)                                  \
    do {                                                        \
        int cushim_status_ = CUSHIM_REPORT_(text, __VA_ARGS__); \
        if (cushim_status_) return cushim_status_;              \
    } while (0)

/// Makes a shim call, and after a failure reports that and exits with `EXIT_FAILURE`.
#define CUSHIM_CHECK(...) CUSHIM_CHECK_(#__VA_ARGS__, __VA_ARGS__)
/// `CUSHIM_CHECK` for your own driver call, which gives a `CUresult`.
#define CUSHIM_CHECK_DRIVER(...) CUSHIM_CHECK_(#__VA_ARGS__, CUSHIM_DRIVER_(__VA_ARGS__))
/// `CUSHIM_CHECK` for your own runtime call, which gives a `cudaError_t`.
#define CUSHIM_CHECK_RUNTIME(...) CUSHIM_CHECK_(#__VA_ARGS__, CUSHIM_RUNTIME_(__VA_ARGS__))
/// Makes a shim call, and after a failure reports that and returns the status from your function.
#define CUSHIM_TRY(...) CUSHIM_TRY_(#__VA_ARGS__, __VA_ARGS__)
/// `CUSHIM_TRY` for your own driver call, which gives a `CUresult`.
#define CUSHIM_TRY_DRIVER(...) CUSHIM_TRY_(#__VA_ARGS__, CUSHIM_DRIVER_(__VA_ARGS__))
/// `CUSHIM_TRY` for your own runtime call, which gives a `cudaError_t`.
#define CUSHIM_TRY_RUNTIME(...) CUSHIM_TRY_(#__VA_ARGS__, CUSHIM_RUNTIME_(__VA_ARGS__))
/// Makes a shim call, reports a failure, and gives the status as a value.
#define CUSHIM_REPORT(...) CUSHIM_REPORT_(#__VA_ARGS__, __VA_ARGS__)
/// `CUSHIM_REPORT` for your own driver call, which gives a `CUresult`.
#define CUSHIM_REPORT_DRIVER(...) CUSHIM_REPORT_(#__VA_ARGS__, CUSHIM_DRIVER_(__VA_ARGS__))
/// `CUSHIM_REPORT` for your own runtime call, which gives a `cudaError_t`.
#define CUSHIM_REPORT_RUNTIME(...) CUSHIM_REPORT_(#__VA_ARGS__, CUSHIM_RUNTIME_(__VA_ARGS__))

#ifdef __cplusplus
extern "C++" {
template <class T> inline T cushim_init_() {
    T value = T();
    value.struct_size = sizeof value;
    return value;
}
template <class T, size_t N> struct cushim_array_ {
    T items[N];
    const T *get() const { return items; }
};
template <class... T> inline cushim_array_<size_t, sizeof...(T)> cushim_sizes_() {
    return {{sizeof(T)...}};
}
template <class... T> inline cushim_array_<void *, sizeof...(T)> cushim_args_(const T &...args) {
    return {{const_cast<void *>(static_cast<const void *>(&args))...}};
}
template <class... T> char (&cushim_count_(const T &...))[sizeof...(T)];
}
#define CUSHIM_INIT_(type) cushim_init_<type>()
#define CUSHIM_SIZES_(...) \
    (cushim_sizes_<__VA_ARGS__>().get()), (sizeof(cushim_sizes_<__VA_ARGS__>()) / sizeof(size_t))
#define CUSHIM_ARGS_(...) cushim_args_(__VA_ARGS__).get(), sizeof(cushim_count_(__VA_ARGS__))
#else
#define CUSHIM_ADDRESS_(variable) (void *)(uintptr_t) & (variable)
#define CUSHIM_INIT_(type) {.struct_size = sizeof(type)}
#define CUSHIM_SIZES_(...) \
    ((const size_t[]){CUSHIM_EACH_(sizeof, __VA_ARGS__)}), CUSHIM_COUNT_(__VA_ARGS__)
#define CUSHIM_ARGS_(...) \
    ((void *[]){CUSHIM_EACH_(CUSHIM_ADDRESS_, __VA_ARGS__)}), CUSHIM_COUNT_(__VA_ARGS__)
#endif

/// Initialises a struct that carries its size, with every other field zero.
///
///     cushim_event_options options = CUSHIM_INIT(cushim_event_options);
#define CUSHIM_INIT(type) CUSHIM_INIT_(type)

/// Stands for two arguments of a call: the sizes of 1 to 32 types, and their count. For none, write
/// `NULL, 0`.
///
///     cushim_module_kernel(module, "add", CUSHIM_SIZES(int *, int, unsigned), &add);
#define CUSHIM_SIZES(...) CUSHIM_SIZES_(__VA_ARGS__)

/// Stands for two arguments of a call: the addresses of 1 to 32 variables, and their count. For none,
/// write `NULL, 0`.
///
///     cushim_batch_launch(batch, add, &config, CUSHIM_ARGS(data, value, n));
#define CUSHIM_ARGS(...) CUSHIM_ARGS_(__VA_ARGS__)

/// Stands for two arguments of a call: a variable's address and its size.
///
///     CUSHIM_CHECK(cushim_arguments_push(arguments, CUSHIM_VALUE(n)));
#define CUSHIM_VALUE(variable) (&(variable)), sizeof(variable)

/// Launches a kernel with variables of its arguments' types, and gives the status.
/// Calls `cushim_kernel_launch`.
///
///     CUSHIM_CHECK(CUSHIM_LAUNCH(add, stream, &config, data, value, n));
#define CUSHIM_LAUNCH(kernel, stream, config, ...) \
    cushim_kernel_launch(kernel, stream, config, CUSHIM_ARGS(__VA_ARGS__))

#ifdef __cplusplus
extern "C++" template <class T> inline T *cushim_only_(T *pointer) { return pointer; }
#define CUSHIM_TYPE_OF_(value) decltype(value)
#define CUSHIM_POINTER_TO_(type, out) reinterpret_cast<void **>(cushim_only_<type>(out))
#else
#define CUSHIM_TYPE_OF_(value) __typeof__(value)
/* Subtracting pointers of different types is an error, where assigning is only a warning. */
#define CUSHIM_POINTER_TO_(type, out) ((void)sizeof((out) - (type *)(out)), (void **)(out))
#endif
#define CUSHIM_NAME_(symbol) #symbol

/// The type of a pointer to a driver function, as your cuda.h declares it. In C it uses `__typeof__`,
/// which MSVC has from Visual Studio 2022 17.9.
#define CUSHIM_DRIVER_POINTER(function) CUSHIM_TYPE_OF_(&function)

/// Gets a driver function that the shim does not wrap, and gives the status. The function is in the form
/// that your cuda.h declares, whatever its version and default stream, and a pointer of any other type
/// does not compile. It needs no `-lcuda`. Calls `cushim_driver_symbol_exact`.
///
///     CUSHIM_DRIVER_POINTER(cuCtxCreate) create;
///     CUSHIM_CHECK(CUSHIM_DRIVER_SYMBOL(cuCtxCreate, &create));
#define CUSHIM_DRIVER_SYMBOL(function, out)            \
    cushim_driver_symbol_exact(CUSHIM_NAME_(function), \
                               CUSHIM_POINTER_TO_(CUSHIM_DRIVER_POINTER(function), out))

#ifdef __CUDACC__
#include "cuda_shim_nvcc.h"
#endif

#endif
