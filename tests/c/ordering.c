/* Forks and joins, external events, host functions, and words that streams write and wait for. */
#include "fixture.h"

TEST(clone_is_the_same_stream_and_outlives_the_original) {
    gpu g = gpu_open(0);
    cushim_stream *original = g.stream;
    OK(cushim_stream_clone(original, &g.stream));
    EXPECT(g.stream != original && cushim_stream_raw(g.stream) == cushim_stream_raw(original));
    OK(cushim_stream_destroy(original));
    cushim_buffer *data = number(&g, 4);
    EQUAL(first(&g, data), 4);
    OK(cushim_buffer_destroy(data));
    gpu_close(&g);
}

/* `to = 31 * to + from`, after `from += 1`, by way of a branch of `trunk`. */
static void fork_and_join(const gpu *g, const cushim_stream *trunk, const cushim_buffer *to,
                          const cushim_buffer *from) {
    cushim_stream *branch;
    int priority;
    OK(delay(g, trunk, 5));
    OK(add_on(g, trunk, from, 1));
    OK(cushim_stream_fork(trunk, &branch));
    OK(cushim_stream_priority(branch, &priority));
    EXPECT(priority == -1 && cushim_stream_raw(branch) != cushim_stream_raw(trunk));
    OK(mix_on(g, branch, to, from));
    OK(delay(g, branch, 5));
    OK(add_on(g, branch, to, 100));
    OK(cushim_stream_join(trunk, branch));
    OK(cushim_stream_destroy(branch));
}

TEST(branch_runs_between_its_fork_and_its_join_in_a_capture_too) {
    gpu g = gpu_open(0);
    cushim_stream_options options = CUSHIM_INIT(cushim_stream_options);
    cushim_buffer *to = number(&g, 0), *from = number(&g, 0);
    cushim_stream *stray;
    cushim_graph *graph;
    cushim_graph_exec *exec;
    options.priority = -1;
    OK(cushim_stream_destroy(g.stream));
    OK(cushim_stream_with_options(g.context, &options, &g.stream));
    fork_and_join(&g, g.stream, to, from);
    EQUAL(first(&g, to), 101);

    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_GLOBAL));
    fork_and_join(&g, g.stream, to, from);
    OK(cushim_stream_end_capture(g.stream, &graph));
    EQUAL(first(&g, to), 101);
    OK(cushim_graph_instantiate(graph, &exec));
    OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(first(&g, to), 31 * 101 + 102);
    OK(cushim_graph_exec_destroy(exec) | cushim_graph_destroy(graph));

    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_GLOBAL));
    OK(cushim_stream_fork(g.stream, &stray));
    OK(add_on(&g, stray, to, 1));
    FAILS(904, "never waited for its work", cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_buffer_destroy(to) | cushim_buffer_destroy(from) | cushim_stream_destroy(stray));
    gpu_close(&g);
}

TEST(external_events_order_each_launch_with_other_streams) {
    gpu g = gpu_open(0);
    cushim_buffer *input = number(&g, 0), *output = number(&g, 0);
    cushim_stream *other;
    cushim_event *ready, *done;
    cushim_graph *graph;
    cushim_graph_exec *exec;
    OK(cushim_stream_create(g.context, &other));
    OK(cushim_event_create(g.context, &ready) | cushim_event_create(g.context, &done));
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    OK(cushim_stream_wait_external(g.stream, ready));
    OK(cushim_stream_copy_async(g.stream, output, 0, input, 0, 4));
    OK(delay(&g, g.stream, 5));
    OK(add_on(&g, g.stream, output, 100));
    OK(cushim_event_record_external(done, g.stream));
    OK(cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_graph_instantiate(graph, &exec));
    for (uint32_t launch = 1; launch <= 3; launch++) {
        uint32_t value;
        OK(delay(&g, other, 5));
        OK(add_on(&g, other, input, 1));
        /* With no capture, these are a plain record and a plain wait. */
        OK(cushim_event_record_external(ready, other));
        OK(cushim_graph_exec_launch(exec, g.stream));
        OK(cushim_stream_wait_external(other, done));
        OK(cushim_buffer_download(output, other, 0, &value, 4));
        EQUAL(value, 100 + launch);
    }
    OK(cushim_graph_exec_destroy(exec) | cushim_graph_destroy(graph) | cushim_stream_destroy(other));
    OK(cushim_event_destroy(ready) | cushim_event_destroy(done));
    OK(cushim_buffer_destroy(input) | cushim_buffer_destroy(output));
    gpu_close(&g);
}

/* A host function's data. Its release writes the number of runs to the pipe. */
typedef struct doubler { const gpu *g; uint32_t *word; int runs, ends[2]; } doubler;

static void double_it(void *argument) {
    doubler *d = argument;
    d->runs++, *d->word *= 2;
    FAILS(CUSHIM_ERROR_IN_CALLBACK, "callback", cushim_stream_synchronize(d->g->stream));
}

static void tell_runs(void *argument) {
    doubler *d = argument;
    EQUAL(write(d->ends[1], &d->runs, sizeof d->runs), sizeof d->runs);
}

static int runs_at_release(const doubler *d) {
    int runs;
    EQUAL(read(d->ends[0], &runs, sizeof runs), sizeof runs);
    return runs;
}

TEST(host_function_runs_in_order_at_every_launch_and_is_then_released) {
    gpu g = gpu_open(0);
    cushim_buffer *mapped;
    cushim_graph *graph;
    cushim_graph_exec *exec;
    OK(cushim_buffer_mapped(g.context, 4, &mapped));
    doubler d = {&g, cushim_buffer_host_data(mapped), 0, {0, 0}};
    OK(open_pipe(d.ends));
    OK(add_on(&g, g.stream, mapped, 1));
    OK(cushim_stream_add_host_function(g.stream, double_it, NULL, &d));
    OK(cushim_stream_add_host_function(g.stream, double_it, tell_runs, &d));
    OK(add_on(&g, g.stream, mapped, 1));
    EQUAL(first(&g, mapped), 5);
    EQUAL(runs_at_release(&d), 2);

    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    OK(add_on(&g, g.stream, mapped, 1));
    OK(cushim_stream_add_host_function(g.stream, double_it, tell_runs, &d));
    OK(cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_graph_instantiate(graph, &exec));
    OK(cushim_graph_destroy(graph));
    OK(delay(&g, g.stream, 5));
    for (int i = 0; i < 3; i++) OK(cushim_graph_exec_launch(exec, g.stream));
    OK(cushim_graph_exec_destroy(exec));
    EQUAL(first(&g, mapped), 54);
    EQUAL(runs_at_release(&d), 5);
    OK(cushim_buffer_destroy(mapped));
    gpu_close(&g);
}

static void never(void *unused) { (void)unused, abort(); }

TEST(refused_host_function_is_neither_run_nor_released) {
    gpu g = gpu_open(0);
    cushim_graph *graph;
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    EXPECT(cushim_stream_synchronize(g.stream) > 0);
    FAILS(901, "CAPTURE_INVALIDATED", cushim_stream_add_host_function(g.stream, never, never, NULL));
    FAILS(901, "spoiled", cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_stream_synchronize(g.stream));
    gpu_close(&g);
}

TEST_IN(faulting, host_function_after_a_fault_is_released_and_not_run) {
    gpu g = gpu_open(0);
    doubler d = {&g, NULL, 0, {0, 0}};
    OK(open_pipe(d.ends));
    OK(delay(&g, g.stream, 50));
    OK(fault(&g));
    OK(cushim_stream_add_host_function(g.stream, never, tell_runs, &d));
    FAILS(ILLEGAL_ADDRESS, "only a new process", cushim_stream_synchronize(g.stream));
    EQUAL(runs_at_release(&d), 0);
    gpu_close_after_fault(&g);
}

TEST(stream_waits_until_the_word_meets_its_condition) {
    /* No other condition with the value 6 is unmet by the first word and met by the second. */
    const struct { int until; int64_t unmet, met; } cases[] = {
        {CUSHIM_CONDITION_AT_LEAST, 5, 8},
        {CUSHIM_CONDITION_EQUAL, 7, 6},
        {CUSHIM_CONDITION_AND, 8, 2},
        {CUSHIM_CONDITION_NOR, -1, 0},
    };
    gpu g = gpu_open(0);
    cushim_buffer *mapped;
    OK(cushim_buffer_mapped(g.context, 16, &mapped));
    uint64_t *host = cushim_buffer_host_data(mapped), *words = cushim_buffer_ptr(mapped);
    for (size_t i = 0; i < 2 * LENGTH(cases); i++) {
        const int until = cases[i / 2].until, shift = i % 2 ? 32 : 0;
        const uint64_t unmet = (uint64_t)cases[i / 2].unmet, met = (uint64_t)cases[i / 2].met;
        bool done;
        printf("condition %d, shifted by %d\n", until, shift), fflush(stdout);
        host[0] = unmet << shift | (until == CUSHIM_CONDITION_NOR ? UINT32_MAX : 0), host[1] = 0;
        if (shift) {
            OK(cushim_stream_wait_u64(g.stream, words, until, (uint64_t)6 << 32));
            OK(cushim_stream_write_u64(g.stream, words + 1, (uint64_t)9 << 32));
        } else {
            OK(cushim_stream_wait_u32(g.stream, (uint32_t *)words, until, 6));
            OK(cushim_stream_write_u32(g.stream, (uint32_t *)(words + 1), 9));
        }
        OK(cushim_stream_synchronize_timeout(g.stream, 5000000, &done));
        EXPECT(!done);
        __atomic_store_n(&host[0], met << shift, __ATOMIC_RELEASE);
        OK(cushim_stream_synchronize_timeout(g.stream, 60000000000, &done));
        EXPECT(done);
        EQUAL(host[1], (uint64_t)9 << shift);
    }
    OK(cushim_buffer_destroy(mapped));
    gpu_close(&g);
}

TEST(bad_words_and_conditions_are_refused) {
    gpu g = gpu_open(0);
    cushim_buffer *buffer;
    static uint64_t plain;
    OK(cushim_buffer_zeros(g.stream, 16, &buffer));
    char *start = cushim_buffer_ptr(buffer);
    INVALID("word's 4 bytes", cushim_stream_write_u32(g.stream, (void *)(start + 2), 1));
    INVALID("word's 8 bytes", cushim_stream_write_u64(g.stream, (void *)(start + 4), 1));
    INVALID("word's 4 bytes", cushim_stream_wait_u32(g.stream, (void *)(start + 1), CUSHIM_CONDITION_AND, 1));
    INVALID("word's 8 bytes", cushim_stream_wait_u64(g.stream, (void *)(start + 4), CUSHIM_CONDITION_AND, 1));
    INVALID("`until` is 4", cushim_stream_wait_u32(g.stream, (void *)start, 4, 1));
    INVALID("CUSHIM_CONDITION_*", cushim_stream_wait_u64(g.stream, (void *)start, -1, 1));
    FAILS(1, "must be device memory", cushim_stream_write_u64(g.stream, &plain, 1));
    EXPECT(first(&g, buffer) == 0 && plain == 0);
    OK(cushim_buffer_destroy(buffer));
    gpu_close(&g);
}
