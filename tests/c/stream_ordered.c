/* Buffers that are allocated and freed in a stream's order, in captures too, and staged uploads. */
#include "fixture.h"

/* Leaves 7 + 10 in `out`, by way of three new buffers. */
static void through_new_buffers(const gpu *g, const cushim_pool *pool, const cushim_buffer *out) {
    uint32_t host[2] = {6, 7};
    cushim_buffer *staged, *clone, *zeros;
    OK(cushim_buffer_from_slice_staged(g->stream, host, sizeof host, &staged));
    host[1] = 0;
    OK(cushim_buffer_clone_async(staged, g->stream, 4, 4, &clone));
    OK(cushim_buffer_destroy(staged));
    OK(pool ? cushim_buffer_zeros_in(pool, g->stream, 4, &zeros) : cushim_buffer_zeros(g->stream, 4, &zeros));
    EXPECT(cushim_buffer_len(clone) == 4 && cushim_buffer_allocator(clone) == CUSHIM_ALLOCATOR_POOL);
    OK(mix_on(g, g->stream, zeros, clone));
    OK(add_on(g, g->stream, zeros, 10));
    OK(cushim_stream_copy_async(g->stream, out, 0, zeros, 0, 4));
    OK(cushim_buffer_destroy(clone) | cushim_buffer_destroy(zeros));
}

TEST(pool_buffers_are_filled_and_freed_while_their_stream_is_held) {
    gpu g = gpu_open(0);
    cushim_pool_usage_info usage = CUSHIM_INIT(cushim_pool_usage_info);
    cushim_buffer *first_out = number(&g, 0), *second_out = number(&g, 0);
    cushim_pool *pool;
    bool done;
    OK(cushim_pool_create(g.context, &pool));
    OK(cushim_pool_set_release_threshold(pool, UINT64_MAX));
    /* The driver may wait when it first loads a kernel. This also leaves the pool's memory dirty. */
    through_new_buffers(&g, pool, first_out);
    EQUAL(first(&g, first_out), 17);
    cushim_buffer *held = hold(&g);
    through_new_buffers(&g, pool, second_out);
    OK(cushim_stream_query(g.stream, &done));
    EXPECT(!done);
    let_go(&g, held);
    EQUAL(first(&g, second_out), 17);
    OK(cushim_pool_usage(pool, &usage));
    EXPECT(usage.used == 0 && usage.used_peak > 0);
    OK(cushim_buffer_destroy(first_out) | cushim_buffer_destroy(second_out) | cushim_pool_destroy(pool));
    gpu_close(&g);
}

TEST(staged_upload_has_read_its_source_and_writes_only_its_range) {
    enum { COUNT = 700000, SIZE = 4 * COUNT };
    gpu g = gpu_open(0);
    uint32_t *host = malloc(SIZE + 8);
    cushim_buffer *buffer;
    OK(cushim_buffer_zeros(g.stream, SIZE + 8, &buffer));
    OK(delay(&g, g.stream, 5));
    for (uint32_t i = 0; i < COUNT; i++) host[i] = i + 1;
    OK(cushim_buffer_upload_staged_async(buffer, g.stream, 4, host, SIZE));
    memset(host, 0xff, SIZE + 8);
    OK(cushim_buffer_download(buffer, g.stream, 0, host, SIZE + 8));
    for (uint32_t i = 0; i <= COUNT; i++) EQUAL(host[i], i);
    EQUAL(host[COUNT + 1], 0);
    free(host);
    OK(cushim_buffer_destroy(buffer));
    gpu_close(&g);
}

TEST(bad_staged_uploads_clones_and_zeros_are_refused) {
    gpu g = gpu_open(0);
    const uint32_t host[2] = {1, 2};
    cushim_buffer *data = number(&g, 9), *pinned, *made;
    OK(cushim_buffer_pinned(g.context, 4, &pinned));
    INVALID("past the end", cushim_buffer_upload_staged_async(data, g.stream, 0, host, 8));
    INVALID("device or managed", cushim_buffer_upload_staged_async(pinned, g.stream, 0, host, 4));
    OK(cushim_buffer_into_read_only(data));
    INVALID("read-only", cushim_buffer_upload_staged_async(data, g.stream, 0, host, 4));
    EQUAL(first(&g, data), 9);
    INVALID("negative", cushim_buffer_from_slice_staged(g.stream, host, (size_t)-4, &made));
    INVALID("4 bytes at offset 1", cushim_buffer_clone_async(data, g.stream, 1, 4, &made));
    INVALID("overflows", cushim_buffer_zeros(g.stream, SIZE_MAX, &made));
    FAILS(OUT_OF_MEMORY, "bytes free", cushim_buffer_zeros(g.stream, (size_t)1 << 42, &made));
    EXPECT(!made);
    OK(cushim_buffer_destroy(data) | cushim_buffer_destroy(pinned));
    gpu_close(&g);
}

TEST(empty_pool_buffers_need_no_source) {
    gpu g = gpu_open(0);
    cushim_buffer *empty[3];
    OK(cushim_buffer_zeros(g.stream, 0, &empty[0]));
    OK(cushim_buffer_from_slice_staged(g.stream, NULL, 0, &empty[1]));
    OK(cushim_buffer_clone_async(empty[0], g.stream, 0, 0, &empty[2]));
    for (size_t i = 0; i < LENGTH(empty); i++) {
        OK(cushim_buffer_upload_staged_async(empty[i], g.stream, 0, NULL, 0));
        EXPECT(empty[i] && !cushim_buffer_len(empty[i]));
        OK(cushim_buffer_destroy(empty[i]));
    }
    gpu_close(&g);
}

static uint64_t reserved_for_graphs(void) {
    enum { RESERVED_NOW = 2 };
    uint64_t bytes;
    DRIVER(cuDeviceGetGraphMemAttribute, int, int, uint64_t *);
    OK(cuDeviceGetGraphMemAttribute(0, RESERVED_NOW, &bytes));
    return bytes;
}

TEST(captured_step_allocates_and_frees_at_every_launch) {
    gpu g = gpu_open(0);
    cushim_buffer *step = number(&g, 0), *total = number(&g, 0);
    cushim_graph *graph;
    cushim_graph_exec *exec, *second;
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_GLOBAL));
    through_new_buffers(&g, NULL, step);
    OK(mix_on(&g, g.stream, total, step));
    OK(cushim_stream_end_capture(g.stream, &graph));
    EQUAL(first(&g, total), 0);
    OK(cushim_graph_instantiate_with(graph, NULL, &exec));
    FAILS(801, "only one executable", cushim_graph_instantiate(graph, &second));
    for (int i = 0; i < 3; i++) OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(first(&g, total), (17 * 31 + 17) * 31 + 17);

    OK(cushim_graph_exec_destroy(exec) | cushim_graph_destroy(graph));
    OK(cushim_context_bind(g.context));
    EXPECT(reserved_for_graphs() > 0);
    OK(cushim_device_trim_graph_memory(0));
    EQUAL(reserved_for_graphs(), 0);
    INVALID("no device -1", cushim_device_trim_graph_memory(-1));
    OK(cushim_buffer_destroy(step) | cushim_buffer_destroy(total));
    gpu_close(&g);
}

TEST(buffer_that_outlives_its_capture_needs_auto_free_for_a_second_launch) {
    gpu g = gpu_open(0);
    cushim_instantiate_options options = CUSHIM_INIT(cushim_instantiate_options);
    for (uint32_t auto_free = 0; auto_free < 2; auto_free++) {
        cushim_buffer *counter = number(&g, 0), *result;
        cushim_graph *graph;
        cushim_graph_exec *exec;
        uint32_t value;
        OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
        OK(add_on(&g, g.stream, counter, 1));
        OK(cushim_buffer_clone_async(counter, g.stream, 0, 4, &result));
        OK(cushim_stream_end_capture(g.stream, &graph));
        options.auto_free_on_launch = auto_free;
        OK(cushim_graph_instantiate_with(graph, &options, &exec));
        INVALID("no memory until", cushim_buffer_download(result, g.stream, 0, &value, 4));
        for (uint32_t launch = 1; launch <= (auto_free ? 3 : 1); launch++) {
            OK(cushim_graph_exec_launch(exec, g.stream));
            EQUAL(first(&g, result), launch);
        }
        if (!auto_free) FAILS(1, "auto-free on launch", cushim_graph_exec_launch(exec, g.stream));
        OK(cushim_graph_exec_destroy(exec) | cushim_graph_destroy(graph));
        EQUAL(first(&g, result), auto_free ? 3 : 1);
        OK(cushim_buffer_destroy(result) | cushim_buffer_destroy(counter));
    }
    gpu_close(&g);
}

typedef struct doomed { const cushim_stream *stream; const cushim_pool *pool; cushim_buffer *buffer; } doomed;

/* If the free were in this thread's order alone, the zeros would overwrite memory that is in use. */
static void *destroy_and_reuse(void *argument) {
    doomed *it = argument;
    OK(cushim_buffer_destroy(it->buffer));
    OK(cushim_buffer_zeros_in(it->pool, it->stream, 4, &it->buffer));
    OK(cushim_stream_synchronize(it->stream));
    OK(cushim_buffer_destroy(it->buffer));
    OK(cushim_stream_synchronize(it->stream));
    return NULL;
}

TEST(buffer_of_the_per_thread_stream_is_freed_in_order_from_another_thread) {
    gpu g = gpu_open(0);
    cushim_pool_usage_info usage = CUSHIM_INIT(cushim_pool_usage_info);
    cushim_buffer *out = number(&g, 0), *buffer;
    cushim_stream *stream;
    cushim_pool *pool;
    OK(cushim_stream_per_thread(g.context, &stream));
    OK(cushim_pool_create(g.context, &pool));
    OK(cushim_buffer_zeros_in(pool, stream, 4, &buffer));
    OK(add_on(&g, stream, buffer, 9));
    OK(delay(&g, stream, 20));
    OK(mix_on(&g, stream, out, buffer));
    doomed it = {stream, pool, buffer};
    on_thread(destroy_and_reuse, &it);
    OK(cushim_context_synchronize(g.context));
    EQUAL(first(&g, out), 9);
    OK(cushim_pool_usage(pool, &usage));
    EQUAL(usage.used, 0);
    OK(cushim_buffer_destroy(out) | cushim_stream_destroy(stream) | cushim_pool_destroy(pool));
    gpu_close(&g);
}
