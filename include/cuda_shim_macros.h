/* The macros of cuda_shim.h, which includes this file. Names that end in `_` are not API.
 *
 *                       a shim call     your CUresult          your cudaError_t
 *   report, then exit   CUSHIM_CHECK    CUSHIM_CHECK_DRIVER    CUSHIM_CHECK_RUNTIME
 *   report, and return  CUSHIM_TRY      CUSHIM_TRY_DRIVER      CUSHIM_TRY_RUNTIME
 *   report, and go on   CUSHIM_REPORT   CUSHIM_REPORT_DRIVER   CUSHIM_REPORT_RUNTIME
 *
 * Each evaluates its call once. The last row are expressions, whose value is the status.
 *
 * A report goes to stderr. To handle it yourself, define CUSHIM_ERROR_HANDLER, before the include,
 * as the name of a function `void f(const cushim_failure *)` that is declared before its first use.
 * It may log, throw or longjmp; if it returns to CUSHIM_CHECK, the program exits.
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
    uint64_t opaque[16];
};

/* What a handler is given. It may gain fields. */
typedef struct cushim_failure {
    int status;
    bool is_fatal;       /* only a new process can use the GPU again */
    const char *message; /* lasts until the thread's next failure */
    const char *call;    /* the text of the macro's argument */
    const char *file;
    int line;
} cushim_failure;

/* The default handler. */
static inline void cushim_failure_print(const cushim_failure *failure) {
    fprintf(stderr, "%s:%d: %s failed\n  %s\n", failure->file, failure->line, failure->call,
            failure->message);
}

#ifndef CUSHIM_ERROR_HANDLER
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

#define CUSHIM_CHECK(...) CUSHIM_CHECK_(#__VA_ARGS__, __VA_ARGS__)
#define CUSHIM_CHECK_DRIVER(...) CUSHIM_CHECK_(#__VA_ARGS__, CUSHIM_DRIVER_(__VA_ARGS__))
#define CUSHIM_CHECK_RUNTIME(...) CUSHIM_CHECK_(#__VA_ARGS__, CUSHIM_RUNTIME_(__VA_ARGS__))
#define CUSHIM_TRY(...) CUSHIM_TRY_(#__VA_ARGS__, __VA_ARGS__)
#define CUSHIM_TRY_DRIVER(...) CUSHIM_TRY_(#__VA_ARGS__, CUSHIM_DRIVER_(__VA_ARGS__))
#define CUSHIM_TRY_RUNTIME(...) CUSHIM_TRY_(#__VA_ARGS__, CUSHIM_RUNTIME_(__VA_ARGS__))
#define CUSHIM_REPORT(...) CUSHIM_REPORT_(#__VA_ARGS__, __VA_ARGS__)
#define CUSHIM_REPORT_DRIVER(...) CUSHIM_REPORT_(#__VA_ARGS__, CUSHIM_DRIVER_(__VA_ARGS__))
#define CUSHIM_REPORT_RUNTIME(...) CUSHIM_REPORT_(#__VA_ARGS__, CUSHIM_RUNTIME_(__VA_ARGS__))

/* CUSHIM_INIT(type) initialises a struct that carries its size, with every other field zero:
 *     cushim_event_options options = CUSHIM_INIT(cushim_event_options);
 *
 * CUSHIM_SIZES(types...) and CUSHIM_ARGS(variables...) take 1 to 32 items. Each stands for two
 * arguments of a call, an array and its length; for no items, write `NULL, 0`:
 *     cushim_module_kernel(module, "add", CUSHIM_SIZES(int *, int, unsigned), &add);
 *     cushim_batch_launch(batch, add, &config, CUSHIM_ARGS(data, value, n));
 */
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
#define CUSHIM_INIT(type) cushim_init_<type>()
#define CUSHIM_SIZES(...) \
    (cushim_sizes_<__VA_ARGS__>().get()), (sizeof(cushim_sizes_<__VA_ARGS__>()) / sizeof(size_t))
#define CUSHIM_ARGS(...) cushim_args_(__VA_ARGS__).get(), sizeof(cushim_count_(__VA_ARGS__))
#else
#define CUSHIM_ADDRESS_(variable) (void *)(uintptr_t) & (variable)
#define CUSHIM_INIT(type) {.struct_size = sizeof(type)}
#define CUSHIM_SIZES(...) \
    ((const size_t[]){CUSHIM_EACH_(sizeof, __VA_ARGS__)}), CUSHIM_COUNT_(__VA_ARGS__)
#define CUSHIM_ARGS(...) \
    ((void *[]){CUSHIM_EACH_(CUSHIM_ADDRESS_, __VA_ARGS__)}), CUSHIM_COUNT_(__VA_ARGS__)
#endif

/* Stands for two arguments of a call, a variable's address and its size:
 *     CUSHIM_CHECK(cushim_arguments_push(arguments, CUSHIM_VALUE(n)));
 */
#define CUSHIM_VALUE(variable) (&(variable)), sizeof(variable)

/* Launches a kernel with variables of its arguments' types, and gives the status:
 *     CUSHIM_CHECK(CUSHIM_LAUNCH(add, stream, &config, data, value, n));
 */
#define CUSHIM_LAUNCH(kernel, stream, config, ...) \
    cushim_kernel_launch(kernel, stream, config, CUSHIM_ARGS(__VA_ARGS__))

/* Gets a driver function that the shim does not wrap, in the form that your cuda.h declares, whatever
 * its version and default stream. It needs no -lcuda, and gives the status:
 *     CUSHIM_DRIVER_POINTER(cuCtxCreate) create;
 *     CUSHIM_CHECK(CUSHIM_DRIVER_SYMBOL(cuCtxCreate, &create));
 * A pointer of any other type does not compile.
 */
#ifdef __cplusplus
extern "C++" template <class T> inline T *cushim_only_(T *pointer) { return pointer; }
#define CUSHIM_DRIVER_POINTER(function) decltype(&function)
#define CUSHIM_POINTER_TO_(type, out) reinterpret_cast<void **>(cushim_only_<type>(out))
#else
#define CUSHIM_DRIVER_POINTER(function) __typeof__(&function)
/* Subtracting pointers of different types is an error, where assigning is only a warning. */
#define CUSHIM_POINTER_TO_(type, out) ((void)sizeof((out) - (type *)(out)), (void **)(out))
#endif
#define CUSHIM_NAME_(symbol) #symbol
#define CUSHIM_DRIVER_SYMBOL(function, out)            \
    cushim_driver_symbol_exact(CUSHIM_NAME_(function), \
                               CUSHIM_POINTER_TO_(CUSHIM_DRIVER_POINTER(function), out))

#ifdef __CUDACC__
#include "cuda_shim_nvcc.h"
#endif

#endif
