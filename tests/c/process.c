/* Reset, fork and faults. */
#include "fixture.h"
#include "two_processes.h"

TEST(objects_from_before_a_reset_are_refused_and_destroyed_harmlessly) {
    gpu old = gpu_open(0);
    cushim_buffer *data = number(&old, 1), *pinned;
    cushim_event *event;
    bool done;
    OK(cushim_buffer_pinned(old.context, 4, &pinned));
    OK(cushim_event_create(old.context, &event));
    OK(cushim_device_reset(0));
    gpu g = gpu_open(0);
    cushim_buffer *fresh = number(&g, 7);
    FAILS(CUSHIM_ERROR_RESET, "this stream", cushim_stream_query(old.stream, &done));
    FAILS(CUSHIM_ERROR_RESET, "this event", cushim_stream_wait(g.stream, event));
    FAILS(CUSHIM_ERROR_RESET, "this kernel", delay(&old, g.stream, 0));
    FAILS(CUSHIM_ERROR_RESET, "this buffer", cushim_stream_fill_async(g.stream, data, 0, 4, 0));
    EXPECT(!cushim_buffer_host_data(pinned) && !cushim_context_equals(old.context, g.context));
    OK(cushim_buffer_destroy(data) | cushim_buffer_destroy(pinned) | cushim_event_destroy(event));
    gpu_close(&old);
    EQUAL(first(&g, fresh), 7);
    OK(cushim_buffer_destroy(fresh));
    gpu_close(&g);
}

#ifndef _WIN32
static void use_inherited(void *argument) {
    gpu *g = argument;
    bool done;
    FAILS(CUSHIM_ERROR_FORKED, "fork", cushim_stream_query(g->stream, &done));
    FAILS(CUSHIM_ERROR_FORKED, "fork", delay(g, g->stream, 0));
    cushim_batch *batch;
    FAILS(CUSHIM_ERROR_FORKED, "fork", cushim_batch_create(g->context, &batch));
    FAILS(CUSHIM_ERROR_FORKED, "fork", cushim_batch_with_capacity(g->context, 1, &batch));
    EXPECT(cushim_error_is_fatal());
    gpu_close(g);
}

static void compute(void *unused) {
    (void)unused;
    gpu g = gpu_open(0);
    cushim_buffer *data = number(&g, 1);
    OK(add_on(&g, g.stream, data, 2));
    EQUAL(first(&g, data), 3);
    OK(cushim_buffer_destroy(data));
    gpu_close(&g);
}

TEST(only_a_child_forked_after_initialising_is_refused) {
    char said[1024];
    uint32_t version;
    OK(cushim_driver_version(&version));
    EQUAL(in_child(compute, NULL, said), 0);
    gpu g = gpu_open(0);
    EQUAL(in_child(use_inherited, &g, said), 0);
    compute(NULL);
    gpu_close(&g);
}
#endif

static void pass_on(int status, void *pipe_end) {
    if (status) HAS(cushim_error_message(), "cushim_stream_add_callback");
    EQUAL(write(*(int *)pipe_end, &status, sizeof status), sizeof status);
}

TEST_IN(faulting, fault_is_fatal_and_reaches_callbacks) {
    gpu g = gpu_open(0);
    int ends[2], status;
    OK(open_pipe(ends));
    OK(delay(&g, g.stream, 50));
    OK(fault(&g));
    OK(cushim_stream_add_callback(g.stream, pass_on, &ends[1]));
    FAILS(ILLEGAL_ADDRESS, "only a new process", cushim_stream_synchronize(g.stream));
    EXPECT(cushim_error_is_fatal());
    OK(cushim_stream_add_callback(g.stream, pass_on, &ends[1]));
    for (int i = 0; i < 2; i++) {
        EQUAL(read(ends[0], &status, sizeof status), sizeof status);
        EQUAL(status, ILLEGAL_ADDRESS);
    }
    gpu_close_after_fault(&g);
}

TEST_IN(strict, strict_mode_reports_a_fault_at_its_launch) {
    gpu g = gpu_open(0);
    FAILS(ILLEGAL_ADDRESS, "waiting for kernel \"add\"", fault(&g));
    gpu_close_after_fault(&g);
}

typedef struct handles { cushim_ipc_memory memory; cushim_ipc_event event; } handles;

static int import(void) {
    handles shared;
    cushim_buffer *data;
    cushim_event *event;
    EQUAL(read(other_process, &shared, sizeof shared), sizeof shared);
    gpu g = gpu_open(0);
    OK(cushim_buffer_open_ipc(g.context, &shared.memory, &data));
    OK(cushim_event_open_ipc(g.context, &shared.event, &event));
    EQUAL(cushim_buffer_allocator(data), CUSHIM_ALLOCATOR_IPC);
    OK(cushim_stream_wait(g.stream, event));
    OK(add_on(&g, g.stream, data, 100));
    EQUAL(first(&g, data), 111);
    OK(cushim_buffer_destroy(data) | cushim_event_destroy(event));
    gpu_close(&g);
    return 0;
}

static int export(void) {
    gpu g = gpu_open(0);
    cushim_buffer *data = number(&g, 1);
    cushim_event_options options = CUSHIM_INIT(cushim_event_options);
    cushim_event *event;
    handles shared;
    options.interprocess = 1;
    OK(cushim_event_with_options(g.context, &options, &event));
    OK(add_on(&g, g.stream, data, 10));
    OK(cushim_event_record(event, g.stream));
    OK(cushim_buffer_export_ipc(data, &shared.memory));
    OK(cushim_event_export_ipc(event, &shared.event));
    EQUAL(write(other_process, &shared, sizeof shared), sizeof shared);
    OK(cushim_stream_synchronize(g.stream));
    EXPECT(importer_has_finished());
    EQUAL(first(&g, data), 111);
    OK(cushim_buffer_destroy(data) | cushim_event_destroy(event));
    gpu_close(&g);
    return 0;
}

TEST(another_process_works_on_shared_memory_after_a_shared_event) {
    EXPECT(two_processes(export, import));
}
