// Sharing memory and events with another process.
#include "../c/two_processes.h"
#include "test.hpp"

namespace {

struct handles {
    cushim::ipc_range memory;
    cushim::ipc_bytes event;
};

void export_and_wait() {
    gpu g;
    ints data = g.with({1, 2});
    cushim::event added(g.context, cushim::event_options().interprocess());
    g.add.launch(g.stream, {1, 2}, data.ptr(), 10, 2);
    added.record(g.stream);
    const handles shared{cushim::to_driver_bytes(data.export_ipc()),
                         cushim::to_driver_bytes(added.export_ipc())};
    EXPECT(shared.memory.offset == 0 && shared.memory.size == 8);
    EXPECT(write(other_process, &shared, sizeof shared) == sizeof shared);
    g.stream.synchronize();
    EXPECT(importer_has_finished());
    EXPECT(g.read(data) == list{111, 112});
}

void import_and_add() {
    handles shared{};
    EXPECT(read(other_process, &shared, sizeof shared) == sizeof shared);
    gpu g;
    ints data = ints::open_ipc(g.context, cushim::ipc_memory_from_driver_bytes(shared.memory));
    auto added = cushim::event::open_ipc(g.context, cushim::ipc_event_from_driver_bytes(shared.event));
    g.stream.wait(added);
    g.add.launch(g.stream, {1, 2}, data.ptr(), 100, 2);
    EXPECT(data.allocator() == cushim::allocator::ipc && g.read(data) == list{111, 112});
}

#ifndef _WIN32
cushim::mapping map_alone(cushim::physical_memory_ref memory) {
    return cushim::reservation(memory.context(), memory.size()).map(0, memory, cushim::access::read_write);
}

void export_memory_and_pool() {
    gpu g;
    cushim::physical_memory memory(g.context, 4, cushim::physical_memory_options().shareable());
    const cushim::mapping mapping = map_alone(memory);
    ints mapped = ints::borrow(static_cast<int *>(mapping.ptr()), 1);
    g.stream.fill(mapped, 1);
    size_t size = memory.size();
    EXPECT(send_descriptor(memory.export_fd(), &size, sizeof size));

    cushim::pool pool(g.context, cushim::pool_options().shareable());
    const int fd = pool.export_fd();
    ints pooled = ints::pooled_in(pool, g.stream, 1);
    g.stream.fill(pooled, 2);
    cushim_ipc_pool_memory handle = pooled.export_pooled();
    EXPECT(send_descriptor(fd, &handle, sizeof handle) && importer_has_finished());
    EXPECT(g.read(mapped) == list{11} && g.read(pooled) == list{22});
}

void import_memory_and_pool() {
    gpu g;
    size_t size = 0;
    cushim_ipc_pool_memory handle{};
    const int memory = receive_descriptor(&size, sizeof size), pool = receive_descriptor(&handle, sizeof handle);
    const cushim::mapping mapping = map_alone(cushim::physical_memory::import_fd(g.context, memory, size));
    ints pooled = ints::import_pooled(cushim::pool::import_fd(g.context, pool), handle);
    EXPECT(close(memory) == 0 && close(pool) == 0 && pooled.allocator() == cushim::allocator::imported_pool);
    g.add.launch(g.stream, {1, 1}, static_cast<int *>(mapping.ptr()), 10, 1);
    g.add.launch(g.stream, {1, 1}, pooled.ptr(), 20, 1);
    g.stream.synchronize();
}
#endif

}  // namespace

TEST(another_process_works_on_shared_memory_after_a_shared_event) {
    EXPECT(two_processes([] { return run_test(export_and_wait); }, [] { return run_test(import_and_add); }));
}

#ifndef _WIN32
TEST(two_processes_share_physical_memory_and_a_pool) {
    EXPECT(two_processes([] { return run_test(export_memory_and_pool); },
                         [] { return run_test(import_memory_and_pool); }));
}

TEST(each_export_gives_a_descriptor_or_a_handle_of_its_own) {
    gpu g;
    cushim::physical_memory memory(g.context, 4, cushim::physical_memory_options().shareable());
    cushim::pool pool(g.context, cushim::pool_options().shareable());
    for (int fd : {memory.export_fd(), memory.export_fd(), pool.export_fd(), pool.export_fd()}) {
        EXPECT(close(fd) == 0);
    }
    ints one = ints::pooled_in(pool, g.stream, 1), other = ints::pooled_in(pool, g.stream, 1);
    g.stream.synchronize();
    const cushim_ipc_pool_memory first = one.export_pooled(), second = other.export_pooled();
    EXPECT(std::memcmp(&first, &second, sizeof first) != 0);
}
#endif

TEST(ipc_handles_keep_the_drivers_bytes_and_the_range) {
    cushim::ipc_range given{};
    for (unsigned char i = 0; i < 64; i++) given.allocation.data[i] = i;
    given.offset = 16;
    given.size = 100;
    const cushim::ipc_range memory = cushim::to_driver_bytes(cushim::ipc_memory_from_driver_bytes(given));
    const cushim::ipc_bytes event = cushim::to_driver_bytes(cushim::ipc_event_from_driver_bytes(given.allocation));
    EXPECT(std::memcmp(&memory, &given, sizeof given) == 0);
    EXPECT(std::memcmp(&event, &given.allocation, sizeof event) == 0);
}

TEST(trapped_export_gives_no_descriptor) {
    gpu g;
    cushim::pool pool(g.context);
    cushim::error_trap trap;
    EXPECT(pool.export_fd() == -1);
#ifdef _WIN32
    EXPECT(trap.failure() && std::strstr(trap.failure()->message(), "no file descriptors"));
#else
    EXPECT(trap.failure() && std::strstr(trap.failure()->message(), "shareable option"));
#endif
}

TEST(only_device_memory_and_interprocess_events_are_exported) {
    gpu g;
    cushim::event plain(g.context), shared(g.context, cushim::event_options().interprocess());
    const cushim_ipc_event blank{}, handle = shared.export_ipc();
    EXPECT(std::memcmp(&handle, &blank, sizeof blank) != 0);
    EXPECT_REFUSED("only device memory", ints::pinned(g.context, 1).export_ipc());
    cushim::error_trap trap;
    plain.export_ipc();
    EXPECT(trap.failure() && std::strstr(trap.failure()->message(), "interprocess option"));
}
