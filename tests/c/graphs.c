/* Graphs and batches. */
#include "fixture.h"

static const cushim_launch_config one = {{1, 1, 1}, {1, 1, 1}, 0};

static int capture_status(const gpu *g) {
    int status;
    OK(cushim_stream_capture_status(g->stream, &status));
    return status;
}

static cushim_graph *capture_adds(const gpu *g, const cushim_buffer *data, uint32_t value, int count,
                                  struct CUgraphNode_st **last) {
    cushim_graph *graph;
    OK(cushim_stream_begin_capture(g->stream, CUSHIM_CAPTURE_MODE_GLOBAL));
    EQUAL(capture_status(g), CUSHIM_CAPTURE_STATUS_ACTIVE);
    while (count--) OK(add_on(g, g->stream, data, value));
    if (last) OK(cushim_stream_captured_node(g->stream, last));
    OK(cushim_stream_end_capture(g->stream, &graph));
    return graph;
}

TEST(graph_replays_and_takes_updates_of_its_own_shape) {
    gpu g = gpu_open(0);
    cushim_buffer *data = number(&g, 0);
    struct CUgraphNode_st *last, *nodes[2];
    cushim_graph *graph = capture_adds(&g, data, 1, 2, &last);
    cushim_graph *alike = capture_adds(&g, data, 10, 2, NULL), *longer = capture_adds(&g, data, 7, 3, NULL);
    cushim_graph_exec *exec;
    size_t count;
    int outcome;
    OK(cushim_graph_nodes(graph, 0, NULL, &count));
    EQUAL(count, 2);
    INVALID("`capacity` is 1", cushim_graph_nodes(graph, 1, nodes, &count));
    OK(cushim_graph_nodes(graph, 2, nodes, &count));
    EXPECT((nodes[0] == last) != (nodes[1] == last));
    OK(cushim_graph_instantiate(graph, &exec));
    OK(cushim_graph_destroy(graph));
    OK(cushim_graph_exec_upload(exec, g.stream));
    OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(first(&g, data), 2);

    void *at = cushim_buffer_ptr(data);
    uint32_t value = 100, n = 1;
    OK(cushim_graph_exec_update_kernel(exec, last, g.add, &one, CUSHIM_ARGS(at, value, n), &outcome));
    EQUAL(outcome, CUSHIM_UPDATE_APPLIED);
    OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(first(&g, data), 103);

    OK(cushim_graph_exec_update(exec, alike, &outcome));
    EQUAL(outcome, CUSHIM_UPDATE_APPLIED);
    OK(cushim_graph_exec_update(exec, longer, &outcome));
    EQUAL(outcome, CUSHIM_UPDATE_REFUSED_TOPOLOGY);
    OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(first(&g, data), 123);
    OK(cushim_graph_destroy(alike) | cushim_graph_destroy(longer) | cushim_graph_exec_destroy(exec));
    OK(cushim_buffer_destroy(data));
    gpu_close(&g);
}

TEST(graph_is_written_as_dot) {
    gpu g = gpu_open(0);
    cushim_buffer *data = number(&g, 0);
    cushim_graph *graph = capture_adds(&g, data, 1, 1, NULL);
    char path[PATH_SIZE], text[64] = "";
    EXPECT(write_temporary_file(path, ""));
    OK(cushim_graph_write_dot(graph, path));
    FILE *file = open_file(path, false);
    EXPECT(fread(text, 1, sizeof text - 1, file));
    HAS(text, "digraph");
    OK(fclose(file) | remove_file(path));
    OK(cushim_graph_destroy(graph) | cushim_buffer_destroy(data));
    gpu_close(&g);
}

TEST(spoiled_capture_leaves_the_stream_usable) {
    gpu g = gpu_open(0);
    cushim_graph *graph;
    INVALID("CUSHIM_CAPTURE_MODE_*", cushim_stream_begin_capture(g.stream, 3));
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    EXPECT(cushim_stream_synchronize(g.stream) > 0);
    EQUAL(capture_status(&g), CUSHIM_CAPTURE_STATUS_INVALIDATED);
    FAILS(901, "spoiled", cushim_stream_end_capture(g.stream, &graph));
    EQUAL(capture_status(&g), CUSHIM_CAPTURE_STATUS_NONE);
    cushim_buffer *data = number(&g, 5);
    EQUAL(first(&g, data), 5);
    OK(cushim_buffer_destroy(data));
    gpu_close(&g);
}

TEST(batch_gives_plain_results_while_it_builds_and_patches) {
    gpu g = gpu_open(0);
    cushim_batch_stats_info stats = CUSHIM_INIT(cushim_batch_stats_info);
    cushim_buffer *a = number(&g, 0), *b = number(&g, 0), *out = number(&g, 0);
    void *at_a = cushim_buffer_ptr(a), *at_b = cushim_buffer_ptr(b);
    const uint32_t n = 1, zero = 0, pattern = 1000;
    cushim_batch *batch;
    OK(cushim_batch_create(g.context, &batch));
    EXPECT(cushim_context_equals(cushim_batch_context(batch), g.context));
    for (uint32_t round = 0; round < 5; round++) {
        OK(cushim_batch_fill(batch, out, 0, 4, 9));
        OK(cushim_batch_discard(batch));
        OK(cushim_batch_fill(batch, a, 0, 4, 0));
        OK(cushim_batch_launch(batch, g.add, &one, CUSHIM_ARGS(at_a, round, n)));
        OK(cushim_batch_lane(batch, 1));
        OK(cushim_batch_fill_pattern(batch, b, 0, 4, &pattern, 4));
        OK(cushim_batch_join(batch));
        OK(cushim_batch_launch(batch, g.mix, &one, CUSHIM_ARGS(at_a, at_b, zero, n)));
        OK(cushim_batch_copy(batch, out, 0, a, 0, 4));
        FAILS(CUSHIM_ERROR_SIGNATURE, "takes 3", cushim_batch_launch(batch, g.add, &one, CUSHIM_ARGS(n)));
        OK(cushim_batch_submit(batch, g.stream));
        EQUAL(first(&g, out), 31 * round + 1000);
    }
    OK(cushim_batch_stats(batch, &stats));
    EXPECT(stats.plain == 1 && stats.builds == 1 && stats.hits == 3);
    EXPECT(stats.patched_nodes == 3 && stats.rebuilds == 0);
    OK(cushim_buffer_destroy(a) | cushim_buffer_destroy(b) | cushim_buffer_destroy(out));
    OK(cushim_batch_destroy(batch));
    gpu_close(&g);
}

TEST(batch_copies_a_struct_whatever_its_padding_holds) {
    gpu g = gpu_open(0);
    cushim_batch_stats_info stats = CUSHIM_INIT(cushim_batch_stats_info);
    struct padded { uint32_t head; uint64_t middle[14]; char flag; uint32_t tail; } big;
    cushim_buffer *out = number(&g, 0);
    void *at = cushim_buffer_ptr(out);
    cushim_kernel *ends;
    cushim_batch *batch;
    OK(cushim_module_kernel(g.module, "ends", CUSHIM_SIZES(int, struct padded, void *), &ends));
    OK(cushim_batch_with_capacity(g.context, 1, &batch));
    for (uint32_t round = 0; round < 4; round++) {
        memset(&big, (int)round, sizeof big);
        big.head = 20, big.tail = 300;
        OK(cushim_batch_launch(batch, ends, &one, CUSHIM_ARGS(round, big, at)));
        big.head = 0;
        OK(cushim_batch_submit(batch, g.stream));
        EQUAL(first(&g, out), 320 + round);
    }
    OK(cushim_batch_stats(batch, &stats));
    EQUAL(stats.hits, 2);
    OK(cushim_batch_destroy(batch) | cushim_kernel_destroy(ends) | cushim_buffer_destroy(out));
    gpu_close(&g);
}

TEST(batch_options_choose_who_patches_and_how_much_is_remembered) {
    gpu g = gpu_open(0);
    cushim_batch_options options = CUSHIM_INIT(cushim_batch_options);
    cushim_batch_stats_info stats = CUSHIM_INIT(cushim_batch_stats_info);
    cushim_buffer *total = number(&g, 0);
    void *at = cushim_buffer_ptr(total);
    uint32_t n = 1;
    cushim_batch *batch;
    const struct { int patching; size_t sequences; uint64_t hits, by_device; } cases[] = {
        {CUSHIM_PATCHING_AUTOMATIC, 0, 2, 0}, {CUSHIM_PATCHING_HOST, 2, 2, 0},
        {CUSHIM_PATCHING_DEVICE, 0, 2, 3}, {CUSHIM_PATCHING_DEVICE, 1, 0, 0}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        options.patching = cases[i].patching, options.sequences = cases[i].sequences;
        OK(cushim_batch_with_options(g.context, &options, &batch));
        for (uint32_t round = 0; round < 6; round++) {
            for (uint32_t j = 0; j <= round % 2; j++) OK(cushim_batch_launch(batch, g.add, &one, CUSHIM_ARGS(at, round, n)));
            OK(cushim_batch_submit(batch, g.stream));
        }
        OK(cushim_batch_stats(batch, &stats));
        EQUAL(stats.hits, cases[i].hits);
        EQUAL(stats.device_patched_nodes, cases[i].by_device);
        EQUAL(first(&g, total), 24 * (i + 1));
        OK(cushim_batch_destroy(batch));
    }
    options.patching = 3;
    INVALID("`options->patching` is 3", cushim_batch_with_options(g.context, &options, &batch));
    OK(cushim_buffer_destroy(total));
    gpu_close(&g);
}

static int last_miss(const cushim_batch *batch) {
    int miss = -1;
    OK(cushim_batch_last_miss(batch, &miss));
    return miss;
}

TEST(batch_says_why_a_submission_was_not_a_replay) {
    gpu g = gpu_open(0);
    const int misses[] = {CUSHIM_MISS_NEW_SEQUENCE, CUSHIM_MISS_FIRST_REPEAT, CUSHIM_MISS_NONE};
    const uint64_t no_time = 0;
    cushim_batch *batch;
    cushim_graph *graph;
    OK(cushim_batch_create(g.context, &batch));
    EQUAL(last_miss(batch), CUSHIM_MISS_NONE);
    for (size_t i = 0; i < LENGTH(misses); i++) {
        OK(cushim_batch_launch(batch, g.spin, &one, CUSHIM_ARGS(no_time)));
        OK(cushim_batch_submit(batch, g.stream));
        EQUAL(last_miss(batch), misses[i]);
    }
    OK(cushim_batch_launch(batch, g.spin, &one, CUSHIM_ARGS(no_time)));
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    OK(cushim_batch_submit(batch, g.stream));
    OK(cushim_stream_end_capture(g.stream, &graph));
    EQUAL(last_miss(batch), CUSHIM_MISS_CAPTURING);
    OK(cushim_stream_synchronize(g.stream));
    OK(cushim_graph_destroy(graph) | cushim_batch_destroy(batch));
    gpu_close(&g);
}

TEST(each_miss_has_a_reason_of_its_own) {
    HAS(cushim_miss_reason(-1), "unknown reason");
    for (int miss = CUSHIM_MISS_NONE; miss <= CUSHIM_MISS_STRICT; miss++) {
        for (int other = -1; other < miss; other++) EXPECT(strcmp(cushim_miss_reason(miss), cushim_miss_reason(other)));
    }
}

TEST(batch_chains_the_launches_of_sequences_that_never_repeat) {
    gpu g = gpu_open(0);
    cushim_batch_stats_info stats = CUSHIM_INIT(cushim_batch_stats_info);
    cushim_buffer *total = number(&g, 0);
    void *at = cushim_buffer_ptr(total);
    const uint32_t n = 1;
    cushim_batch *batch;
    OK(cushim_batch_create(g.context, &batch));
    for (int length = 200; length < 203; length++) {
        for (int i = 0; i < length; i++) OK(cushim_batch_launch(batch, g.add, &one, CUSHIM_ARGS(at, n, n)));
        OK(cushim_batch_submit(batch, g.stream));
    }
    EQUAL(first(&g, total), 603);
    OK(cushim_batch_stats(batch, &stats));
    EXPECT(stats.plain == 3 && stats.chained_launches > 0 && stats.captures == 0);
    OK(cushim_batch_destroy(batch) | cushim_buffer_destroy(total));
    gpu_close(&g);
}

TEST(batch_launches_with_options) {
    gpu g = gpu_open(0);
    cushim_launch_options options = CUSHIM_INIT(cushim_launch_options);
    const cushim_launch_config too_many = {{1000000, 1, 1}, {1, 1, 1}, 0};
    cushim_buffer *total = number(&g, 0);
    void *at = cushim_buffer_ptr(total);
    const uint32_t n = 1;
    cushim_batch *batch;
    OK(cushim_batch_create(g.context, &batch));
    options.cooperative = 1;
    for (uint32_t round = 1; round <= 4; round++) {
        OK(cushim_batch_launch_with(batch, g.add, &one, &options, CUSHIM_ARGS(at, round, n)));
        OK(cushim_batch_launch_with(batch, g.add, &one, NULL, CUSHIM_ARGS(at, round, n)));
        OK(cushim_batch_submit(batch, g.stream));
        EQUAL(first(&g, total), round * (round + 1));
    }
    OK(cushim_batch_launch_with(batch, g.add, &too_many, &options, CUSHIM_ARGS(at, n, n)));
    FAILS(720, "cooperative", cushim_batch_submit(batch, g.stream));
    options.struct_size = 0;
    INVALID("CUSHIM_INIT", cushim_batch_launch_with(batch, g.add, &one, &options, CUSHIM_ARGS(at, n, n)));
    OK(cushim_batch_destroy(batch) | cushim_buffer_destroy(total));
    gpu_close(&g);
}

TEST(batch_waits_for_and_records_events) {
    gpu g = gpu_open(0);
    cushim_buffer *total = number(&g, 0), *seen = number(&g, 0);
    cushim_event *ready, *done;
    cushim_stream *other;
    cushim_batch *batch;
    OK(cushim_event_create(g.context, &ready) | cushim_event_create(g.context, &done));
    OK(cushim_stream_create(g.context, &other) | cushim_batch_create(g.context, &batch));
    /* A kernel's first launch may load it, which would wait for the held stream. */
    OK(add_on(&g, g.stream, total, 0));
    for (uint32_t round = 1; round <= 4; round++) {
        bool finished;
        OK(cushim_batch_wait(batch, ready));
        OK(cushim_batch_copy(batch, seen, 0, total, 0, 4));
        OK(cushim_batch_record(batch, done));
        cushim_buffer *held = round == 1 ? hold(&g) : NULL;
        OK(add_on(&g, g.stream, total, 1));
        OK(cushim_event_record(ready, g.stream));
        OK(cushim_batch_submit(batch, other));
        if (round == 1) {
            OK(cushim_event_query(done, &finished));
            EXPECT(!finished);
            let_go(&g, held);
        }
        OK(cushim_stream_wait(g.stream, done));
        EQUAL(first(&g, seen), round);
    }
    OK(cushim_batch_destroy(batch) | cushim_stream_destroy(other));
    OK(cushim_event_destroy(ready) | cushim_event_destroy(done));
    OK(cushim_buffer_destroy(total) | cushim_buffer_destroy(seen));
    gpu_close(&g);
}
