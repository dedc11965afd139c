/* What the C tests start from. */
#ifndef FIXTURE_H
#define FIXTURE_H

#define _POSIX_C_SOURCE 200809L
#include <cuda_shim.h>
#include <pthread.h>

#include "system.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The build script finds these at the start of a line. `process` is one of those in c_api.rs.
 * It leaves out, on Windows, those between `#ifndef _WIN32` and the next `#endif`. */
#define TEST(name) void name(void)
#define TEST_IN(process, name) void name(void)

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define OK(...) expect_status((__VA_ARGS__), 0, "", #__VA_ARGS__, __FILE__, __LINE__)
#define FAILS(status, words, ...) \
    expect_status((__VA_ARGS__), status, words, #__VA_ARGS__, __FILE__, __LINE__)
#define INVALID(words, ...) FAILS(CUSHIM_ERROR_INVALID_ARGUMENT, words, __VA_ARGS__)
#define EXPECT(...) expect_equal(!!(__VA_ARGS__), 1, #__VA_ARGS__, __FILE__, __LINE__)
#define EQUAL(found, wanted) \
    expect_equal((long long)(found), (long long)(wanted), #found, __FILE__, __LINE__)
#define HAS(text, words) expect_words(text, words, #text, __FILE__, __LINE__)

void expect_status(int found, int wanted, const char *words, const char *what, const char *file, int line);
void expect_equal(long long found, long long wanted, const char *what, const char *file, int line);
void expect_words(const char *text, const char *words, const char *what, const char *file, int line);

/* The driver's own statuses that the tests meet. */
enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700 };

/* A context that is not current, a stream, and the shared kernels. */
typedef struct gpu {
    cushim_context *context;
    cushim_stream *stream;
    cushim_module *module;
    cushim_kernel *add, *mix, *spin;
} gpu;

gpu gpu_open(int device);
void gpu_close(gpu *g);
void gpu_close_after_fault(gpu *g);

/* Device memory that holds one number, and the first number in a buffer. */
cushim_buffer *number(const gpu *g, uint32_t value);
uint32_t first(const gpu *g, const cushim_buffer *buffer);

/* These queue `data[i] += value`, `to[0] = 31 * to[0] + from[0]`, a delay, and a bad write. */
int add_on(const gpu *g, const cushim_stream *stream, const cushim_buffer *data, uint32_t value);
int mix_on(const gpu *g, const cushim_stream *stream, const cushim_buffer *to, const cushim_buffer *from);
int delay(const gpu *g, const cushim_stream *stream, uint64_t milliseconds);
int fault(const gpu *g);

/* Stops the gpu's stream until `let_go`. On the fake, it stops every stream. */
cushim_buffer *hold(const gpu *g);
void let_go(const gpu *g, cushim_buffer *held);

/* Declares the driver's function `name` as a local of that name. */
#define DRIVER(name, ...)     \
    int (*name)(__VA_ARGS__); \
    OK(cushim_driver_symbol(#name, (void **)&name))

struct CUctx_st *current_context(void);
void on_thread(void *(*body)(void *), void *data);

/* Runs `body` in a child, and gives its exit status and, in `said`, its stderr. Where there is no
 * fork, the child runs the test again as far as this call. */
int in_child(void (*body)(void *), void *data, char said[1024]);

/* The runner's, in c_api.rs. */
bool runner_on_gpu(void);
const char *runner_ptx(void);
const char *runner_new_folder(void);
int runner_remove_cache(const char *folder); /* gives how many files it had */
void runner_pause_fake(bool paused);
size_t runner_cost(void (*call)(int), int which, size_t *allocations); /* gives the driver calls */

#ifdef __cplusplus
}
#endif

#endif
