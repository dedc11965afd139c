/* What only the fake can show: costs, and machines that the tests don't have. */
#include "fixture.h"

static struct {
    gpu g;
    const cushim_stream *stream;
    cushim_buffer *a, *b;
    cushim_event *event;
    cushim_batch *batch;
    void *host;
} on;

enum { HOT_CALLS = 13, INTO_BATCH = HOT_CALLS, CREATE };

static void call(int which) {
    cushim_launch_config one = cushim_launch_config_for_elements(1, 1);
    cushim_pointer_info info = CUSHIM_INIT(cushim_pointer_info);
    uint64_t zero = 0;
    int status;
    bool done;
    switch (which) {
    case 0: OK(add_on(&on.g, on.stream, on.a, 1)); break;
    case 1: OK(cushim_kernel_launch_with(on.g.spin, on.stream, &one, NULL, CUSHIM_ARGS(zero))); break;
    case 2: OK(cushim_event_record(on.event, on.stream)); break;
    case 3: OK(cushim_stream_wait(on.stream, on.event)); break;
    case 4: OK(cushim_stream_query(on.stream, &done)); break;
    case 5: OK(cushim_event_query(on.event, &done)); break;
    case 6: OK(cushim_stream_capture_status(on.stream, &status)); break;
    case 7: OK(cushim_stream_copy_async(on.stream, on.a, 0, on.b, 0, 4)); break;
    case 8: OK(cushim_buffer_upload_async(on.a, on.stream, 0, on.host, 4)); break;
    case 9: OK(cushim_buffer_download_async(on.a, on.stream, 0, on.host, 4)); break;
    case 10: OK(cushim_stream_fill_async(on.stream, on.a, 0, 4, 1)); break;
    case 11: OK(cushim_stream_fill_pattern_async(on.stream, on.a, 0, 4, "abcd", 4)); break;
    case 12: OK(cushim_pointer_info_of(cushim_buffer_ptr(on.a), &info)); break;
    case INTO_BATCH: OK(cushim_batch_launch(on.batch, on.g.spin, &one, CUSHIM_ARGS(zero))); break;
    case CREATE: OK(cushim_event_create(on.g.context, &on.event)); break;
    }
}

TEST_IN(fake, each_hot_call_is_one_driver_call_and_no_allocation) {
    cushim_buffer *pinned;
    cushim_stream *borrowed;
    size_t allocations;
    on.g = gpu_open(0), on.a = number(&on.g, 0), on.b = number(&on.g, 0);
    EXPECT(runner_cost(call, CREATE, &allocations) > 1 && allocations > 0);
    OK(cushim_buffer_pinned(on.g.context, 4, &pinned));
    OK(cushim_stream_borrow(cushim_stream_raw(on.g.stream), &borrowed));
    on.host = cushim_buffer_host_data(pinned);
    for (int i = 0; i < 2 * HOT_CALLS; i++) {
        on.stream = i < HOT_CALLS ? on.g.stream : borrowed;
        call(i % HOT_CALLS);
        printf("hot call %d\n", i % HOT_CALLS), fflush(stdout);
        EQUAL(runner_cost(call, i % HOT_CALLS, &allocations), 1);
        EQUAL(allocations, 0);
    }
    OK(cushim_batch_create(on.g.context, &on.batch));
    call(INTO_BATCH);
    OK(cushim_batch_submit(on.batch, on.g.stream));
    EXPECT(runner_cost(call, INTO_BATCH, &allocations) == 0 && allocations == 0);

    OK(cushim_stream_synchronize(on.g.stream));
    OK(cushim_buffer_destroy(on.a) | cushim_buffer_destroy(on.b) | cushim_buffer_destroy(pinned));
    OK(cushim_batch_destroy(on.batch) | cushim_event_destroy(on.event) | cushim_stream_destroy(borrowed));
    gpu_close(&on.g);
}

static bool reaches(int device, const cushim_buffer *buffer) {
    cushim_pointer_info info = CUSHIM_INIT(cushim_pointer_info);
    bool reachable;
    OK(cushim_pointer_info_of(cushim_buffer_ptr(buffer), &info));
    EQUAL(info.location.device, cushim_buffer_location(buffer).device);
    OK(cushim_pointer_info_is_accessible_from(&info, device, &reachable));
    return reachable;
}

TEST_IN(two_devices, second_device_keeps_its_number_and_can_be_reached) {
    gpu near = gpu_open(0), far = gpu_open(1);
    cushim_buffer *here = number(&near, 0), *there = number(&far, 5), *pooled;
    cushim_pool *pool;
    int count;
    bool can;
    OK(cushim_device_count(&count));
    OK(cushim_device_can_access_peer(0, 1, &can));
    EXPECT(count == 2 && can && cushim_context_device(cushim_stream_context(far.stream)) == 1);
    EQUAL(cushim_buffer_location(there).device, 1);
    OK(cushim_stream_copy(near.stream, here, 0, there, 0, 4));
    EQUAL(first(&near, here), 5);
    EXPECT(delay(&near, far.stream, 0) > 0);
    HAS(cushim_error_message(), "another context (device 0) than the stream's (device 1)");

    EXPECT(!reaches(0, there));
    OK(cushim_context_enable_peer_access(near.context, far.context));
    EXPECT(reaches(0, there));
    OK(mix_on(&near, near.stream, here, there));
    EQUAL(first(&near, here), 31 * 5 + 5);
    OK(cushim_context_disable_peer_access(near.context, far.context));
    EXPECT(!reaches(0, there));

    OK(cushim_pool_create(far.context, &pool));
    OK(cushim_buffer_pooled_in(pool, far.stream, 4, &pooled));
    for (int access = CUSHIM_ACCESS_READ_WRITE; access >= CUSHIM_ACCESS_NONE; access--) {
        OK(cushim_pool_set_access(pool, 0, access));
        EQUAL(reaches(0, pooled), access != CUSHIM_ACCESS_NONE);
    }
    OK(cushim_device_reset(1));
    EQUAL(first(&near, here), 160);
    OK(cushim_buffer_destroy(here) | cushim_buffer_destroy(there) | cushim_buffer_destroy(pooled));
    OK(cushim_pool_destroy(pool));
    gpu_close(&near), gpu_close(&far);
}

TEST_IN(two_devices, streams_join_across_devices_and_keep_their_own_pools_and_events) {
    gpu near = gpu_open(0), far = gpu_open(1);
    cushim_buffer *there = number(&far, 5), *none;
    cushim_pool *pool;
    cushim_event *event;
    OK(add_on(&far, far.stream, there, 1));
    OK(cushim_stream_join(near.stream, far.stream));
    EQUAL(first(&near, there), 6);
    OK(cushim_pool_create(far.context, &pool) | cushim_event_create(far.context, &event));
    INVALID("different contexts", cushim_buffer_zeros_in(pool, near.stream, 4, &none));
    FAILS(400, "context", cushim_event_record_external(event, near.stream));
    OK(cushim_buffer_destroy(there) | cushim_pool_destroy(pool) | cushim_event_destroy(event));
    gpu_close(&near), gpu_close(&far);
}

TEST_IN(fake, unzeroed_pinned_memory_is_left_as_the_driver_gave_it) {
    cushim_pinned_options options = CUSHIM_INIT(cushim_pinned_options);
    cushim_context *context;
    OK(cushim_device_primary_context(0, &context));
    options.unzeroed = 1;
    /* A caller from before the field existed still gets zeros. */
    for (int has_field = 0; has_field < 2; has_field++) {
        cushim_buffer *buffer;
        options.struct_size = has_field ? sizeof options : offsetof(cushim_pinned_options, unzeroed);
        OK(cushim_buffer_pinned_with(context, 4, &options, &buffer));
        EQUAL(*(uint32_t *)cushim_buffer_host_data(buffer) != 0, has_field);
        OK(cushim_buffer_destroy(buffer));
    }
    OK(cushim_context_destroy(context));
}

TEST_IN(no_device, machine_with_no_device_says_so) {
    int count = 7;
    FAILS(NO_DEVICE, "cushim_device_count: cuInit: CUDA_ERROR_NO_DEVICE", cushim_device_count(&count));
    EQUAL(count, 7);
}

TEST_IN(old_machine, old_machine_says_what_it_lacks_and_still_launches) {
    gpu g = gpu_open(0);
    cushim_launch_config one = cushim_launch_config_for_elements(1, 1);
    cushim_buffer *data = number(&g, 1), *none;
    cushim_green_context *green;
    cushim_kernel *untyped;
    cushim_batch *batch;
    size_t count = 9;
    const size_t *sizes = &count;
    bool has;
    OK(cushim_device_supports(0, CUSHIM_FEATURE_POOLS, &has));
    EXPECT(!has);
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "memory pools", cushim_buffer_pooled(g.stream, 4, &none));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "memory pools", cushim_device_trim_graph_memory(0));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "12.5", cushim_green_context_split(g.context, &(uint32_t){8}, 1, &green));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "managed memory", cushim_buffer_managed(g.context, 4, &none));
    OK(cushim_kernel_argument_sizes(g.add, &sizes, &count));
    EXPECT(!sizes && !count);
    OK(add_on(&g, g.stream, data, 2));
    EQUAL(first(&g, data), 3);

    OK(cushim_module_kernel_untyped(g.module, "spin", &untyped));
    OK(cushim_batch_create(g.context, &batch));
    OK(cushim_batch_launch(batch, g.spin, &one, CUSHIM_ARGS(count)));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "declare them", cushim_batch_launch(batch, untyped, &one, CUSHIM_ARGS(count)));
    OK(cushim_batch_destroy(batch) | cushim_kernel_destroy(untyped) | cushim_buffer_destroy(data));
    gpu_close(&g);
}

TEST_IN(no_virtual_memory, missing_virtual_memory_and_sharing_are_told_beforehand_and_named) {
    const int features[] = {CUSHIM_FEATURE_VIRTUAL_MEMORY, CUSHIM_FEATURE_MEMORY_SHARING, CUSHIM_FEATURE_POOL_SHARING};
    gpu g = gpu_open(0);
    cushim_pool_options options = CUSHIM_INIT(cushim_pool_options);
    cushim_reservation *range;
    cushim_physical_memory *memory;
    cushim_growing_buffer *cache;
    cushim_pool *pool;
    options.shareable = 1;
    for (size_t i = 0; i < LENGTH(features); i++) {
        bool has = true;
        OK(cushim_device_supports(0, features[i], &has));
        EXPECT(!has);
    }
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "virtual memory", cushim_reservation_create(g.context, 1, &range));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "virtual memory", cushim_physical_memory_create(g.context, 1, &memory));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "virtual memory", cushim_growing_buffer_create(g.context, 1, &cache));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, NO_SHARING("memory"), cushim_physical_memory_import_fd(g.context, 0, 1, &memory));
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "sharing pools", cushim_pool_with_options(g.context, &options, &pool));
    gpu_close(&g);
}
