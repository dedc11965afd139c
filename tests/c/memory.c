/* Kinds of memory, pools and pointers. */
#include "fixture.h"

enum { KINDS = 7, BYTES = 64 };
static const struct { int kind, allocator; } expected[KINDS] = {
    {CUSHIM_MEMORY_DEVICE, CUSHIM_ALLOCATOR_DEVICE},     {CUSHIM_MEMORY_DEVICE, CUSHIM_ALLOCATOR_POOL},
    {CUSHIM_MEMORY_PINNED, CUSHIM_ALLOCATOR_PINNED},     {CUSHIM_MEMORY_PINNED, CUSHIM_ALLOCATOR_PINNED},
    {CUSHIM_MEMORY_PINNED, CUSHIM_ALLOCATOR_PINNED},     {CUSHIM_MEMORY_PINNED, CUSHIM_ALLOCATOR_REGISTERED},
    {CUSHIM_MEMORY_MANAGED, CUSHIM_ALLOCATOR_MANAGED},
};

static void every_kind(const gpu *g, size_t size, void *host, cushim_buffer *out[KINDS]) {
    cushim_pinned_options options = CUSHIM_INIT(cushim_pinned_options);
    options.portable = options.write_combined = 1;
    OK(cushim_buffer_device(g->context, size, &out[0]));
    OK(cushim_buffer_pooled(g->stream, size, &out[1]));
    OK(cushim_buffer_pinned(g->context, size, &out[2]));
    OK(cushim_buffer_pinned_with(g->context, size, &options, &out[3]));
    OK(cushim_buffer_mapped(g->context, size, &out[4]));
    OK(cushim_buffer_register(g->context, host, size, CUSHIM_ACCESS_READ_WRITE, &out[5]));
    OK(cushim_buffer_managed(g->context, size, &out[6]));
}

TEST(each_kind_knows_where_it_is_and_so_does_its_pointer) {
    gpu g = gpu_open(0);
    cushim_buffer *buffers[KINDS];
    static char host[BYTES];
    every_kind(&g, BYTES, host, buffers);
    OK(cushim_stream_synchronize(g.stream));
    for (int i = 0; i < KINDS; i++) {
        cushim_location location = cushim_buffer_location(buffers[i]);
        char *data = cushim_buffer_host_data(buffers[i]), *start = cushim_buffer_ptr(buffers[i]);
        EXPECT(location.kind == expected[i].kind && location.device == 0);
        EQUAL(cushim_buffer_allocator(buffers[i]), expected[i].allocator);
        EQUAL(cushim_buffer_len(buffers[i]), BYTES);
        EQUAL(data == NULL, location.kind == CUSHIM_MEMORY_DEVICE);
        if (data) EQUAL(data[BYTES - 1], 0);
        else HAS(cushim_error_message(), "the CPU can't reach device memory");

        cushim_pointer_info info = CUSHIM_INIT(cushim_pointer_info);
        cushim_context *context;
        bool reachable;
        OK(cushim_pointer_info_of(start + 8, &info));
        EXPECT(info.location.kind == location.kind && info.location.device == 0);
        EXPECT(info.base == start && info.size == BYTES && info.device_ptr == start + 8);
        EXPECT(info.host_ptr == (data ? data + 8 : NULL) && info.is_host_accessible == !!data);
        OK(cushim_pointer_info_is_accessible_from(&info, 0, &reachable));
        OK(cushim_pointer_info_primary_context(&info, &context));
        EXPECT(reachable && cushim_context_equals(context, cushim_buffer_context(buffers[i])));
        OK(cushim_context_destroy(context) | cushim_buffer_destroy(buffers[i]));
    }
    gpu_close(&g);
}

TEST(plain_host_memory_is_an_answer) {
    cushim_pointer_info info = CUSHIM_INIT(cushim_pointer_info);
    cushim_context *context;
    OK(cushim_pointer_info_of(NULL, &info));
    OK(cushim_pointer_info_of(&info, &info));
    EXPECT(info.location.kind == CUSHIM_MEMORY_HOST && info.location.device == CUSHIM_CPU);
    EXPECT(info.address == &info && info.is_host_accessible && !info.device_ptr && !info.size);
    INVALID("has no device", cushim_pointer_info_primary_context(&info, &context));
}

TEST(every_pair_of_kinds_copies) {
    gpu g = gpu_open(0);
    cushim_buffer *from[KINDS], *to[KINDS];
    static char host[2][4096];
    every_kind(&g, BYTES, host[0], from);
    every_kind(&g, BYTES, host[1], to);
    for (uint32_t pair = 0; pair < KINDS * KINDS; pair++) {
        const cushim_buffer *a = from[pair / KINDS], *b = to[pair % KINDS];
        char *at_a = cushim_buffer_ptr(a), *at_b = cushim_buffer_ptr(b);
        uint32_t sent[4] = {pair, pair + 100, pair + 200, pair + 300}, got[4] = {0};
        OK((pair % 2 ? cushim_buffer_upload : cushim_buffer_upload_async)(a, g.stream, 8, sent, 16));
        OK(cushim_stream_copy(g.stream, b, 16, a, 8, 4));
        OK(cushim_stream_copy_async(g.stream, b, 20, a, 12, 4));
        OK(cushim_stream_copy_raw(g.stream, at_b + 24, at_a + 16, 4));
        OK(cushim_stream_copy_raw_async(g.stream, at_b + 28, at_a + 20, 4));
        OK(cushim_buffer_download_async(b, g.stream, 16, got, 8));
        OK(cushim_buffer_download(b, g.stream, 24, got + 2, 8));
        EQUAL(memcmp(sent, got, sizeof got), 0);
    }
    for (int i = 0; i < KINDS; i++) OK(cushim_buffer_destroy(from[i]) | cushim_buffer_destroy(to[i]));
    gpu_close(&g);
}

TEST(zero_bytes_succeed_even_with_null) {
    gpu g = gpu_open(0);
    cushim_buffer *buffers[KINDS];
    every_kind(&g, 0, NULL, buffers);
    for (int i = 0; i < KINDS; i++) {
        EXPECT(!cushim_buffer_ptr(buffers[i]) && !cushim_buffer_host_data(buffers[i]));
        OK(cushim_buffer_upload(buffers[i], g.stream, 0, NULL, 0));
        OK(cushim_stream_fill_async(g.stream, buffers[i], 0, 0, 1));
        OK(cushim_stream_copy(g.stream, buffers[i], 0, buffers[i], 0, 0));
        OK(cushim_buffer_destroy(buffers[i]));
    }
    OK(cushim_stream_upload_raw(g.stream, NULL, NULL, 0));
    gpu_close(&g);
}

TEST(impossible_sizes_say_why_and_later_calls_work) {
    gpu g = gpu_open(0);
    cushim_buffer *buffer;
    FAILS(OUT_OF_MEMORY, "bytes free", cushim_buffer_device(g.context, (size_t)1 << 42, &buffer));
    INVALID("overflows", cushim_buffer_pinned(g.context, SIZE_MAX, &buffer));
    INVALID("negative", cushim_buffer_from_slice(g.stream, &g, (size_t)-4, &buffer));
    INVALID("CUSHIM_ACCESS_*", cushim_buffer_register(g.context, &g, 4, 3, &buffer));
    INVALID("allow reading", cushim_buffer_register(g.context, &g, 4, CUSHIM_ACCESS_NONE, &buffer));
    buffer = number(&g, 4);
    EQUAL(first(&g, buffer), 4);
    OK(cushim_buffer_destroy(buffer));
    gpu_close(&g);
}

TEST(read_only_registration_is_read_and_not_written) {
    gpu g = gpu_open(0);
    static uint32_t host[1024] = {8};
    cushim_buffer *buffer;
    OK(cushim_buffer_register(g.context, host, sizeof host, CUSHIM_ACCESS_READ_ONLY, &buffer));
    INVALID("read-only", cushim_stream_fill_async(g.stream, buffer, 0, 4, 0));
    EQUAL(first(&g, buffer), 8);
    OK(cushim_buffer_destroy(buffer));
    gpu_close(&g);
}

TEST(pool_keeps_what_its_threshold_allows_until_trimmed) {
    gpu g = gpu_open(0);
    cushim_pool_usage_info usage = CUSHIM_INIT(cushim_pool_usage_info);
    cushim_pool *pool, *shared;
    cushim_stream *other;
    cushim_buffer *buffer;
    uint64_t threshold;
    OK(cushim_pool_create(g.context, &pool));
    OK(cushim_pool_device_default(g.context, &shared));
    EXPECT(cushim_pool_raw(shared) && cushim_pool_raw(shared) != cushim_pool_raw(pool));
    OK(cushim_pool_set_release_threshold(pool, UINT64_MAX));
    OK(cushim_pool_release_threshold(pool, &threshold));
    EXPECT(threshold == UINT64_MAX);
    OK(cushim_buffer_pooled_in(pool, g.stream, 1 << 20, &buffer));
    OK(cushim_stream_synchronize(g.stream));
    OK(cushim_pool_usage(pool, &usage));
    EQUAL(usage.used, 1 << 20);
    OK(cushim_stream_create(g.context, &other));
    OK(cushim_buffer_free_on(buffer, other));
    OK(cushim_buffer_destroy(buffer));
    OK(cushim_stream_synchronize(other));
    OK(cushim_pool_usage(pool, &usage));
    EXPECT(usage.used == 0 && usage.used_peak == 1 << 20 && usage.reserved >= 1 << 20);
    OK(cushim_pool_trim(pool, 0));
    OK(cushim_pool_usage(pool, &usage));
    EXPECT(usage.reserved == 0 && usage.reserved_peak >= 1 << 20);
    OK(cushim_pool_destroy(pool) | cushim_pool_destroy(shared) | cushim_stream_destroy(other));
    gpu_close(&g);
}

static int range_attribute(const cushim_buffer *buffer, int attribute) {
    int value;
    DRIVER(cuMemRangeGetAttribute, void *, size_t, int, void *, size_t);
    OK(cuMemRangeGetAttribute(&value, sizeof value, attribute, cushim_buffer_ptr(buffer), 65536));
    return value;
}

TEST(advice_and_prefetches_reach_the_driver) {
    enum { READ_MOSTLY = 1, PREFERRED = 2, ACCESSED_BY = 3, LAST_PREFETCH = 4, NOWHERE = -2 };
    const struct { int advice, processor, attribute, value; } steps[] = {
        {CUSHIM_ADVICE_READ_MOSTLY, 999, READ_MOSTLY, 1},
        {CUSHIM_ADVICE_UNSET_READ_MOSTLY, 0, READ_MOSTLY, 0},
        {CUSHIM_ADVICE_PREFERRED_LOCATION, CUSHIM_CPU, PREFERRED, CUSHIM_CPU},
        {CUSHIM_ADVICE_UNSET_PREFERRED_LOCATION, 0, PREFERRED, NOWHERE},
        {CUSHIM_ADVICE_ACCESSED_BY, 0, ACCESSED_BY, 0},
        {CUSHIM_ADVICE_UNSET_ACCESSED_BY, 0, ACCESSED_BY, NOWHERE},
    };
    gpu g = gpu_open(0);
    cushim_buffer *managed, *device = number(&g, 0);
    OK(cushim_context_bind(g.context));
    OK(cushim_buffer_managed(g.context, 65536, &managed));
    for (size_t i = 0; i < LENGTH(steps); i++) {
        OK(cushim_buffer_advise(managed, 0, 65536, steps[i].advice, steps[i].processor));
        EQUAL(range_attribute(managed, steps[i].attribute), steps[i].value);
    }
    for (int processor = CUSHIM_CPU; processor <= 0; processor++) {
        OK(cushim_stream_prefetch(g.stream, managed, 0, 65536, processor));
        OK(cushim_stream_synchronize(g.stream));
        EQUAL(range_attribute(managed, LAST_PREFETCH), processor);
    }
    INVALID("CUSHIM_ADVICE_*", cushim_buffer_advise(managed, 0, 4, 0, 0));
    INVALID("no device -2", cushim_stream_prefetch(g.stream, managed, 0, 4, -2));
    INVALID("needs managed memory", cushim_stream_prefetch(g.stream, device, 0, 4, 0));
    OK(cushim_buffer_destroy(managed) | cushim_buffer_destroy(device));
    gpu_close(&g);
}

TEST(managed_memory_is_attached_whole_and_outside_captures) {
    gpu g = gpu_open(0);
    cushim_buffer *managed, *device = number(&g, 0);
    cushim_stream *legacy;
    cushim_graph *graph;
    OK(cushim_buffer_managed(g.context, 4, &managed));
    OK(cushim_stream_legacy(g.context, &legacy));
    OK(cushim_stream_attach(g.stream, managed, CUSHIM_ATTACHMENT_STREAM));
    OK(add_on(&g, g.stream, managed, 3));
    OK(cushim_stream_attach(g.stream, managed, CUSHIM_ATTACHMENT_HOST));
    OK(cushim_stream_synchronize(g.stream));
    *(uint32_t *)cushim_buffer_host_data(managed) *= 2;
    OK(cushim_stream_attach(legacy, managed, CUSHIM_ATTACHMENT_GLOBAL));
    OK(cushim_stream_synchronize(legacy));
    OK(add_on(&g, g.stream, managed, 1));
    EQUAL(first(&g, managed), 7);

    INVALID("CUSHIM_ATTACHMENT_*", cushim_stream_attach(g.stream, managed, 3));
    INVALID("needs managed memory", cushim_stream_attach(g.stream, device, CUSHIM_ATTACHMENT_HOST));
    INVALID("legacy default stream", cushim_stream_attach(legacy, managed, CUSHIM_ATTACHMENT_STREAM));
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    FAILS(CUSHIM_ERROR_CAPTURING, "attaching", cushim_stream_attach(g.stream, managed, CUSHIM_ATTACHMENT_HOST));
    OK(cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_buffer_destroy(managed) | cushim_buffer_destroy(device));
    OK(cushim_graph_destroy(graph) | cushim_stream_destroy(legacy));
    gpu_close(&g);
}
