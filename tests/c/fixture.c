#include "fixture.h"

static void fail(void) {
    fprintf(stderr, "  the latest error: %s\n", cushim_error_message());
    _exit(99);
}

void expect_equal(long long found, long long wanted, const char *what, const char *file, int line) {
    if (found == wanted) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, found, wanted);
    fail();
}

void expect_words(const char *text, const char *words, const char *what, const char *file, int line) {
    if (text && strstr(text, words)) return;
    fprintf(stderr, "%s:%d: %s: \"%s\" is not in: %s\n", file, line, what, words, text ? text : "NULL");
    fail();
}

void expect_status(int found, int wanted, const char *words, const char *what, const char *file, int line) {
    expect_equal(found, wanted, what, file, line);
    if (!wanted) return;
    expect_equal(cushim_error_code(), wanted, "cushim_error_code()", file, line);
    expect_words(cushim_error_message(), words, what, file, line);
}

gpu gpu_open(int device) {
    gpu g;
    OK(cushim_device_primary_context(device, &g.context));
    OK(cushim_stream_create(g.context, &g.stream));
    OK(cushim_module_load(g.context, runner_ptx(), strlen(runner_ptx()), &g.module));
    OK(cushim_module_kernel(g.module, "add", CUSHIM_SIZES(void *, int, unsigned), &g.add));
    OK(cushim_module_kernel(g.module, "mix", CUSHIM_SIZES(void *, void *, int, int), &g.mix));
    OK(cushim_module_kernel(g.module, "spin", CUSHIM_SIZES(uint64_t), &g.spin));
    return g;
}

/* Owners go first, which is the order that the raw driver would not survive. */
void gpu_close(gpu *g) {
    OK(cushim_context_destroy(g->context));
    OK(cushim_module_destroy(g->module));
    OK(cushim_stream_destroy(g->stream));
    OK(cushim_kernel_destroy(g->add));
    OK(cushim_kernel_destroy(g->mix));
    OK(cushim_kernel_destroy(g->spin));
}

void gpu_close_after_fault(gpu *g) {
    cushim_stream_destroy(g->stream), cushim_module_destroy(g->module);
    cushim_kernel_destroy(g->add), cushim_kernel_destroy(g->mix), cushim_kernel_destroy(g->spin);
    OK(cushim_context_destroy(g->context));
}

cushim_buffer *number(const gpu *g, uint32_t value) {
    cushim_buffer *buffer;
    OK(cushim_buffer_from_slice(g->stream, &value, sizeof value, &buffer));
    return buffer;
}

uint32_t first(const gpu *g, const cushim_buffer *buffer) {
    uint32_t value;
    OK(cushim_buffer_download(buffer, g->stream, 0, &value, sizeof value));
    return value;
}

static const cushim_launch_config one = {{1, 1, 1}, {1, 1, 1}, 0};

int add_on(const gpu *g, const cushim_stream *stream, const cushim_buffer *data, uint32_t value) {
    void *start = cushim_buffer_ptr(data);
    uint32_t n = (uint32_t)(cushim_buffer_len(data) / 4);
    cushim_launch_config config = cushim_launch_config_for_elements(n, 128);
    return CUSHIM_LAUNCH(g->add, stream, &config, start, value, n);
}

int mix_on(const gpu *g, const cushim_stream *stream, const cushim_buffer *to, const cushim_buffer *from) {
    void *a = cushim_buffer_ptr(to), *b = cushim_buffer_ptr(from);
    const uint32_t k = 0, n = 1;
    return CUSHIM_LAUNCH(g->mix, stream, &one, a, b, k, n);
}

int delay(const gpu *g, const cushim_stream *stream, uint64_t milliseconds) {
    uint64_t nanoseconds = milliseconds * 1000000;
    return CUSHIM_LAUNCH(g->spin, stream, &one, nanoseconds);
}

int fault(const gpu *g) {
    uint64_t unmapped = 8;
    uint32_t n = 1;
    return CUSHIM_LAUNCH(g->add, g->stream, &one, unmapped, n, n);
}

cushim_buffer *hold(const gpu *g) {
    if (!runner_on_gpu()) {
        runner_pause_fake(true);
        OK(delay(g, g->stream, 0));
        return NULL;
    }
    enum { WAIT_VALUE_EQ = 1 };
    DRIVER(cuStreamWaitValue32, struct CUstream_st *, void *, uint32_t, unsigned);
    cushim_buffer *flag;
    cushim_context_guard *guard;
    OK(cushim_buffer_mapped(g->context, 4, &flag));
    OK(cushim_context_push(g->context, &guard));
    OK(cuStreamWaitValue32(cushim_stream_raw(g->stream), cushim_buffer_ptr(flag), 1, WAIT_VALUE_EQ));
    OK(cushim_context_guard_pop(guard));
    return flag;
}

void let_go(const gpu *g, cushim_buffer *held) {
    if (!held) {
        runner_pause_fake(false);
        return;
    }
    *(volatile uint32_t *)cushim_buffer_host_data(held) = 1;
    OK(cushim_stream_synchronize(g->stream));
    OK(cushim_buffer_destroy(held));
}

struct CUctx_st *current_context(void) {
    struct CUctx_st *raw;
    DRIVER(cuCtxGetCurrent, struct CUctx_st **);
    OK(cuCtxGetCurrent(&raw));
    return raw;
}

void on_thread(void *(*body)(void *), void *data) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, body, data));
    OK(pthread_join(thread, NULL));
}

#ifndef _WIN32
/* A fork of a threaded process can hang in the exit handlers that it inherits. */
int on_exit(void (*handler)(int, void *), void *data);
static void leave_now(int status, void *unused) { (void)unused, _exit(status); }
#endif

int in_child(void (*body)(void *), void *data, char said[1024]) {
    int ends[2];
    OK(open_pipe(ends));
#ifdef _WIN32
    if (is_second_process()) body(data), _exit(0);
    const HANDLE child = start_second_process("1", ends[1]);
#else
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        on_exit(leave_now, NULL);
        body(data);
        _exit(0);
    }
#endif
    close(ends[1]);
    size_t length = 0;
    for (ssize_t more; (more = read(ends[0], said + length, 1023 - length)) > 0;) length += (size_t)more;
    said[length] = 0;
    close(ends[0]);
    fputs(said, stderr);
    return exit_status_of(child);
}
