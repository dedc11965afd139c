/* Sharing with another process: by file descriptor, and by the driver's IPC bytes. */
#include "fixture.h"
#include "two_processes.h"

#ifndef _WIN32
/* Maps all of `memory`, destroys it, and borrows the mapping's first number. */
static cushim_mapping *map_alone(const gpu *g, cushim_physical_memory *memory, cushim_buffer **number) {
    cushim_reservation *range;
    cushim_mapping *mapping;
    OK(cushim_reservation_create(g->context, cushim_physical_memory_size(memory), &range));
    OK(cushim_reservation_map(range, 0, memory, CUSHIM_ACCESS_READ_WRITE, &mapping));
    OK(cushim_reservation_destroy(range) | cushim_physical_memory_destroy(memory));
    OK(cushim_buffer_borrow(cushim_mapping_ptr(mapping), 4, number));
    return mapping;
}

static int export_memory_and_pool(void) {
    gpu g = gpu_open(0);
    cushim_physical_memory_options memory_options = CUSHIM_INIT(cushim_physical_memory_options);
    cushim_pool_options pool_options = CUSHIM_INIT(cushim_pool_options);
    memory_options.shareable = pool_options.shareable = 1;
    cushim_physical_memory *memory;
    cushim_pool *pool;
    cushim_buffer *mapped, *pooled;
    cushim_ipc_pool_memory handle;
    const uint32_t one = 1, two = 2;
    int fd;

    OK(cushim_physical_memory_with_options(g.context, 4, &memory_options, &memory));
    size_t size = cushim_physical_memory_size(memory);
    OK(cushim_physical_memory_export_fd(memory, &fd));
    map_alone(&g, memory, &mapped);
    OK(cushim_buffer_upload(mapped, g.stream, 0, &one, 4));
    EXPECT(send_descriptor(fd, &size, sizeof size));

    OK(cushim_pool_with_options(g.context, &pool_options, &pool));
    OK(cushim_pool_export_fd(pool, &fd));
    OK(cushim_buffer_pooled_in(pool, g.stream, 4, &pooled));
    OK(cushim_buffer_upload(pooled, g.stream, 0, &two, 4));
    OK(cushim_buffer_export_pooled(pooled, &handle));
    EXPECT(send_descriptor(fd, &handle, sizeof handle));

    EXPECT(importer_has_finished());
    EQUAL(first(&g, mapped), 11);
    EQUAL(first(&g, pooled), 31 * 2 + 11);
    return 0;
}

static int import_memory_and_pool(void) {
    gpu g = gpu_open(0);
    cushim_physical_memory *memory;
    cushim_pool *pool;
    cushim_buffer *mapped, *pooled;
    cushim_ipc_pool_memory handle;
    size_t size;

    int fd = receive_descriptor(&size, sizeof size);
    OK(cushim_physical_memory_import_fd(g.context, fd, size, &memory));
    OK(close(fd));
    cushim_mapping *mapping = map_alone(&g, memory, &mapped);

    fd = receive_descriptor(&handle, sizeof handle);
    OK(cushim_pool_import_fd(g.context, fd, &pool));
    OK(close(fd));
    OK(cushim_buffer_import_pooled(pool, &handle, &pooled));
    OK(cushim_pool_destroy(pool));
    EQUAL(cushim_buffer_allocator(pooled), CUSHIM_ALLOCATOR_IMPORTED_POOL);

    OK(add_on(&g, g.stream, mapped, 10));
    OK(mix_on(&g, g.stream, pooled, mapped));
    OK(cushim_stream_synchronize(g.stream));
    OK(cushim_buffer_destroy(pooled) | cushim_buffer_destroy(mapped));
    OK(cushim_mapping_destroy(mapping));
    gpu_close(&g);
    return 0;
}

TEST(two_processes_share_physical_memory_and_a_pool) {
    EXPECT(two_processes(export_memory_and_pool, import_memory_and_pool));
}

TEST(descriptor_that_was_not_received_is_refused) {
    gpu g = gpu_open(0);
    cushim_physical_memory *memory;
    cushim_pool *pool;
    INVALID("`fd` is -1", cushim_physical_memory_import_fd(g.context, -1, 1, &memory));
    INVALID("`fd` is -1", cushim_pool_import_fd(g.context, -1, &pool));
    gpu_close(&g);
}
#endif

TEST(descriptors_are_refused_only_where_the_system_has_none) {
    gpu g = gpu_open(0);
    cushim_pool *pool;
    int fd;
    OK(cushim_pool_with_options(g.context, NULL, &pool));
#ifdef _WIN32
    FAILS(CUSHIM_ERROR_UNSUPPORTED, "no file descriptors", cushim_pool_export_fd(pool, &fd));
#else
    EXPECT(cushim_pool_export_fd(pool, &fd) > 0);
    HAS(cushim_error_message(), "shareable option");
#endif
    OK(cushim_pool_destroy(pool));
    gpu_close(&g);
}

TEST(ipc_handles_keep_the_drivers_bytes_and_the_range) {
    unsigned char given[64], memory_bytes[64] = {0}, event_bytes[64] = {0};
    cushim_ipc_memory memory;
    cushim_ipc_event event;
    size_t offset = 0;
    for (size_t i = 0; i < sizeof given; i++) given[i] = (unsigned char)(i + 1);
    OK(cushim_ipc_memory_from_driver_bytes(given, 16, 100, &memory));
    OK(cushim_ipc_memory_to_driver_bytes(&memory, memory_bytes, &offset));
    EXPECT(offset == 16 && cushim_ipc_memory_size(&memory) == 100);
    OK(cushim_ipc_event_from_driver_bytes(given, &event));
    OK(cushim_ipc_event_to_driver_bytes(&event, event_bytes));
    EXPECT(memcmp(memory_bytes, given, 64) == 0 && memcmp(event_bytes, given, 64) == 0);
}
