/* Reservations, physical memory, mappings and growing buffers. */
#include "fixture.h"

static size_t granularity(void) {
    size_t unit = 0;
    OK(cushim_device_mapping_granularity(0, &unit));
    return unit;
}

TEST(kernel_runs_across_two_mappings_that_outlive_their_reservation_and_memory) {
    gpu g = gpu_open(0);
    const size_t unit = granularity();
    cushim_reservation *range;
    cushim_physical_memory *memory;
    cushim_mapping *mappings[2], *refused;
    cushim_buffer *pair, *too_long;
    OK(cushim_reservation_create(g.context, 2 * unit + 1, &range));
    EQUAL(cushim_reservation_size(range), 3 * unit);
    EXPECT(cushim_context_equals(cushim_reservation_context(range), g.context));
    for (size_t i = 0; i < 2; i++) {
        OK(cushim_physical_memory_create(g.context, 1, &memory));
        EQUAL(cushim_physical_memory_size(memory), unit);
        EXPECT(cushim_context_equals(cushim_physical_memory_context(memory), g.context));
        OK(cushim_reservation_map(range, i * unit, memory, CUSHIM_ACCESS_READ_WRITE, &mappings[i]));
        INVALID("overlap", cushim_reservation_map(range, 0, memory, CUSHIM_ACCESS_NONE, &refused));
        INVALID("77", cushim_reservation_map(range, 2 * unit, memory, 77, &refused));
        OK(cushim_physical_memory_destroy(memory));
    }
    char *seam = cushim_mapping_ptr(mappings[1]);
    EXPECT(seam == (char *)cushim_reservation_ptr(range) + unit);
    EQUAL(cushim_mapping_size(mappings[1]), unit);
    EXPECT(cushim_context_equals(cushim_mapping_context(mappings[1]), g.context));
    OK(cushim_reservation_destroy(range));

    uint32_t numbers[2] = {1, 2};
    OK(cushim_stream_upload_raw(g.stream, seam - 4, numbers, 8));
    OK(cushim_buffer_borrow(seam - 4, 8, &pair));
    INVALID("end of the mapped memory", cushim_buffer_borrow(seam, unit + 1, &too_long));
    OK(add_on(&g, g.stream, pair, 10));
    OK(cushim_stream_download_raw(g.stream, numbers, seam - 4, 8));
    EXPECT(numbers[0] == 11 && numbers[1] == 12);
    OK(cushim_buffer_destroy(pair));

    OK(cushim_mapping_set_access(mappings[1], 0, CUSHIM_ACCESS_READ_ONLY));
    OK(cushim_buffer_borrow(seam, 4, &pair));
    EXPECT(cushim_buffer_is_read_only(pair));
    OK(cushim_buffer_destroy(pair));
    gpu_close(&g);
    OK(cushim_mapping_destroy(mappings[0]));
    OK(cushim_mapping_destroy(mappings[1]));
}

TEST(reservation_and_physical_memory_are_given_up_borrowed_and_adopted) {
    gpu g = gpu_open(0);
    const size_t unit = granularity();
    cushim_reservation *range;
    cushim_physical_memory *memory;
    cushim_mapping *mapping;
    cushim_context *kept[2];
    void *start;
    uint64_t handle;
    uint32_t number = 4;
    cushim_reservation_options options = CUSHIM_INIT(cushim_reservation_options);
    options.address_hint = 1;
    INVALID("hint 0x1", cushim_reservation_with_options(g.context, unit, &options, &range));
    options.address_hint = 0;
    options.alignment = 1 << 30;
    OK(cushim_reservation_with_options(g.context, unit, &options, &range));
    OK(cushim_physical_memory_with_options(g.context, unit, NULL, &memory));
    OK(cushim_reservation_into_raw(range, &start, &kept[0]));
    OK(cushim_physical_memory_into_raw(memory, &handle, &kept[1]));
    EQUAL((uintptr_t)start % options.alignment, 0);

    for (int adopt = 0; adopt < 2; adopt++) {
        OK((adopt ? cushim_reservation_adopt : cushim_reservation_borrow)(kept[0], start, unit, &range));
        OK((adopt ? cushim_physical_memory_adopt : cushim_physical_memory_borrow)(kept[1], handle, unit, &memory));
        EXPECT(cushim_reservation_ptr(range) == start && cushim_physical_memory_raw(memory) == handle);
        OK(cushim_reservation_map(range, 0, memory, CUSHIM_ACCESS_READ_WRITE, &mapping));
        if (adopt) OK(cushim_stream_download_raw(g.stream, &number, start, 4));
        else OK(cushim_stream_fill_raw(g.stream, start, 4, "\7", 1));
        OK(cushim_mapping_destroy(mapping) | cushim_reservation_destroy(range));
        OK(cushim_physical_memory_destroy(memory));
    }
    EQUAL(number, 0x07070707);
    OK(cushim_context_destroy(kept[0]) | cushim_context_destroy(kept[1]));
    gpu_close(&g);
}

TEST(growing_buffer_keeps_its_address_and_contents_and_gives_memory_back) {
    gpu g = gpu_open(0);
    const size_t unit = granularity();
    const uint32_t five = 5;
    cushim_growing_buffer *cache;
    cushim_buffer *fixed;
    OK(cushim_growing_buffer_create(g.context, 8 * unit, &cache));
    const cushim_buffer *so_far = cushim_growing_buffer_as_buffer(cache);
    void *start = cushim_buffer_ptr(so_far);
    EXPECT(start && cushim_buffer_len(so_far) == 0);
    EQUAL(cushim_growing_buffer_max_len(cache), 8 * unit);
    OK(cushim_growing_buffer_resize(cache, 4));
    OK(cushim_buffer_upload(so_far, g.stream, 0, &five, 4));
    OK(add_on(&g, g.stream, so_far, 1));
    OK(cushim_growing_buffer_resize(cache, unit + 4));
    OK(cushim_stream_fill_async(g.stream, so_far, 4, unit, 0));
    INVALID("can grow to", cushim_growing_buffer_resize(cache, 8 * unit + 1));
    EXPECT(cushim_buffer_ptr(so_far) == start && cushim_buffer_len(so_far) == unit + 4);
    EQUAL(cushim_growing_buffer_capacity(cache), 2 * unit);
    INVALID("the buffer's own", cushim_growing_buffer_set_access(cache, 0, CUSHIM_ACCESS_NONE));

    OK(cushim_growing_buffer_resize(cache, 4));
    OK(cushim_growing_buffer_shrink_to_fit(cache, g.stream));
    EQUAL(cushim_growing_buffer_capacity(cache), unit);
    OK(cushim_growing_buffer_into_buffer(cache, &fixed));
    EQUAL(cushim_buffer_allocator(fixed), CUSHIM_ALLOCATOR_VIRTUAL);
    EQUAL(first(&g, fixed), 6);
    OK(cushim_buffer_destroy(fixed));
    gpu_close(&g);
}

TEST(mapping_outlives_a_reset_and_a_growing_buffer_is_refused) {
    gpu old = gpu_open(0);
    cushim_reservation *range;
    cushim_physical_memory *memory;
    cushim_mapping *mapping;
    cushim_growing_buffer *cache;
    uint32_t number = 9;
    OK(cushim_reservation_create(old.context, 1, &range));
    OK(cushim_physical_memory_create(old.context, 1, &memory));
    OK(cushim_reservation_map(range, 0, memory, CUSHIM_ACCESS_READ_WRITE, &mapping));
    OK(cushim_stream_upload_raw(old.stream, cushim_mapping_ptr(mapping), &number, 4));
    OK(cushim_growing_buffer_create(old.context, 8, &cache));
    OK(cushim_growing_buffer_resize(cache, 4));
    OK(cushim_device_reset(0));

    gpu g = gpu_open(0);
    number = 0;
    OK(cushim_stream_download_raw(g.stream, &number, cushim_mapping_ptr(mapping), 4));
    EQUAL(number, 9);
    FAILS(CUSHIM_ERROR_RESET, "was reset", cushim_growing_buffer_resize(cache, 8));
    OK(cushim_growing_buffer_destroy(cache) | cushim_reservation_destroy(range));
    OK(cushim_mapping_destroy(mapping) | cushim_physical_memory_destroy(memory));
    gpu_close(&old);
    gpu_close(&g);
}

TEST(graphs_memory_is_borrowed_and_filled_during_its_capture) {
    gpu g = gpu_open(0);
    DRIVER(cuMemAllocAsync, void **, size_t, struct CUstream_st *);
    DRIVER(cuMemFreeAsync, void *, struct CUstream_st *);
    cushim_buffer *result = number(&g, 0), *borrowed;
    cushim_graph *graph;
    cushim_graph_exec *exec;
    const uint32_t seven = 7;
    void *scratch;
    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocAsync(&scratch, 4, cushim_stream_raw(g.stream)));
    OK(cushim_stream_fill_raw_async(g.stream, scratch, 4, &seven, 4));
    OK(cushim_buffer_borrow(scratch, 4, &borrowed));
    OK(mix_on(&g, g.stream, result, borrowed));
    OK(cushim_buffer_destroy(borrowed));
    OK(cuMemFreeAsync(scratch, cushim_stream_raw(g.stream)));
    OK(cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_graph_instantiate(graph, &exec));
    OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(first(&g, result), 7);
    OK(cushim_graph_exec_destroy(exec) | cushim_graph_destroy(graph) | cushim_buffer_destroy(result));
    gpu_close(&g);
}
