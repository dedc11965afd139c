/* Green contexts, and work on their streams. */
#include "fixture.h"

static const uint32_t sizes[2] = {15, CUSHIM_GREEN_CONTEXT_REST};

static struct CUgreenCtx_st *green_of(const cushim_stream *stream) {
    cushim_green_context *green;
    OK(cushim_stream_green_context(stream, &green));
    struct CUgreenCtx_st *raw = green ? cushim_green_context_raw(green) : NULL;
    OK(cushim_green_context_destroy(green));
    return raw;
}

TEST(split_shares_the_device_out_and_streams_know_their_part) {
    enum { MULTIPROCESSOR_COUNT = 16 };
    gpu g = gpu_open(0);
    cushim_stream_options options = CUSHIM_INIT(cushim_stream_options);
    cushim_green_context *parts[2], *clone;
    cushim_stream *stream, *branch, *borrowed;
    int all, priority;
    OK(cushim_device_attribute(0, MULTIPROCESSOR_COUNT, &all));
    OK(cushim_green_context_split(g.context, sizes, 2, parts));
    EQUAL(cushim_green_context_multiprocessors(parts[0]), 16);
    EQUAL(cushim_green_context_multiprocessors(parts[1]), all - 16);
    EXPECT(cushim_context_equals(cushim_green_context_context(parts[1]), g.context));
    struct CUgreenCtx_st *raw = cushim_green_context_raw(parts[1]);
    EXPECT(raw && raw != cushim_green_context_raw(parts[0]));

    OK(cushim_green_context_clone(parts[1], &clone));
    OK(cushim_green_context_destroy(parts[0]) | cushim_green_context_destroy(parts[1]));
    options.priority = -1;
    OK(cushim_green_context_new_stream_with(clone, &options, &stream));
    OK(cushim_green_context_destroy(clone));
    OK(cushim_stream_priority(stream, &priority));
    EQUAL(priority, -1);
    OK(cushim_stream_fork(stream, &branch));
    OK(cushim_stream_borrow(cushim_stream_raw(stream), &borrowed));
    EXPECT(green_of(stream) == raw && green_of(branch) == raw && green_of(borrowed) == raw);
    EXPECT(!green_of(g.stream) && cushim_context_equals(cushim_stream_context(borrowed), g.context));
    OK(cushim_stream_destroy(borrowed) | cushim_stream_destroy(branch) | cushim_stream_destroy(stream));
    gpu_close(&g);
}

TEST(green_streams_take_the_primary_contexts_kernels_pools_and_batches) {
    const cushim_launch_config one = {{1, 1, 1}, {1, 1, 1}, 0};
    gpu g = gpu_open(0);
    cushim_batch_stats_info stats = CUSHIM_INIT(cushim_batch_stats_info);
    cushim_green_context *parts[2];
    OK(cushim_green_context_split(g.context, sizes, 2, parts));
    for (int i = 0; i < 2; i++) {
        cushim_stream *stream;
        cushim_buffer *data;
        cushim_batch *batch;
        OK(cushim_green_context_new_stream(parts[i], &stream));
        OK(cushim_green_context_destroy(parts[i]));
        OK(cushim_buffer_zeros(stream, 4, &data));
        OK(add_on(&g, stream, data, 1000));
        OK(cushim_batch_create(g.context, &batch));
        for (uint32_t round = 1, n = 1; round <= 5; round++) {
            void *at = cushim_buffer_ptr(data);
            for (int k = 0; k < 8; k++) OK(cushim_batch_launch(batch, g.add, &one, CUSHIM_ARGS(at, round, n)));
            OK(cushim_batch_submit(batch, stream));
        }
        OK(cushim_stream_join(g.stream, stream));
        EQUAL(first(&g, data), 1000 + 8 * 15);
        OK(cushim_batch_stats(batch, &stats));
        EQUAL(stats.hits, 3);
        OK(cushim_stream_destroy(stream) | cushim_batch_destroy(batch) | cushim_buffer_destroy(data));
    }
    gpu_close(&g);
}

TEST(bad_splits_and_green_streams_are_refused) {
    const struct { uint32_t sizes[2]; const char *words; } cases[] = {
        {{8, 0}, "part 1 (counting from 0) is zero"},
        {{CUSHIM_GREEN_CONTEXT_REST, 8}, "only the last"},
        {{8, 100000}, "is 100000, and only"},
    };
    gpu g = gpu_open(0);
    cushim_stream_options options = CUSHIM_INIT(cushim_stream_options);
    cushim_green_context *parts[2];
    cushim_stream *stream;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        memset(parts, 0x55, sizeof parts);
        INVALID(cases[i].words, cushim_green_context_split(g.context, cases[i].sizes, 2, parts));
        EXPECT(!parts[0] && !parts[1]);
    }
    INVALID("no size is given", cushim_green_context_split(g.context, NULL, 0, NULL));
    OK(cushim_green_context_split(g.context, sizes, 1, parts));
    options.blocking = 1;
    INVALID("can't be a blocking one", cushim_green_context_new_stream_with(parts[0], &options, &stream));
    options.blocking = 0, options.priority = -1000;
    INVALID("most urgent", cushim_green_context_new_stream_with(parts[0], &options, &stream));

    OK(cushim_device_reset(0));
    FAILS(CUSHIM_ERROR_RESET, "green context", cushim_green_context_new_stream(parts[0], &stream));
    OK(cushim_green_context_destroy(parts[0]));
    gpu_close(&g);
}
