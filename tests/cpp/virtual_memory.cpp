// Reservations, physical memory, mappings and growing buffers.
#include "test.hpp"

TEST(mappings_outlive_their_reservation_and_memory) {
    gpu g;
    const size_t unit = cushim::mapping_granularity(g.context.device());
    cushim::mapping first, second;
    {
        cushim::reservation range(g.context, unit + 1);
        cushim::physical_memory memory(g.context, 1);
        EXPECT(range.size() == 2 * unit && memory.size() == unit);
        EXPECT(range.context() == g.context && memory.context() == g.context);
        first = range.map(0, memory, cushim::access::read_write);
        second = range.map(unit, memory, cushim::access::none);
        EXPECT(first.ptr() == range.ptr() && first.size() == unit && first.context() == g.context);
        EXPECT_REFUSED("overlap", range.map(unit, memory, cushim::access::none));
    }
    second.set_access(g.context.device(), cushim::access::read_only);
    ints written = ints::borrow(static_cast<int *>(first.ptr()), 2);
    ints alias = ints::borrow(static_cast<int *>(second.ptr()), 2);
    g.stream.fill(written, 7);
    EXPECT(alias.is_read_only() && g.read(alias) == list{7, 7});
}

TEST(reservation_and_physical_memory_are_given_up_borrowed_and_adopted) {
    gpu g;
    const size_t unit = cushim::mapping_granularity(g.context.device()), alignment = 1 << 30;
    const auto crooked = cushim::reservation_options().address_hint(reinterpret_cast<void *>(1));
    EXPECT_REFUSED("hint 0x1", cushim::reservation(g.context, unit, crooked));
    auto start = cushim::reservation(g.context, unit, cushim::reservation_options().alignment(alignment))
                     .into_raw();
    auto handle = cushim::physical_memory(g.context, unit).into_raw();
    EXPECT(reinterpret_cast<uintptr_t>(start.raw) % alignment == 0 && handle.context == g.context);
    {
        auto memory = cushim::physical_memory::borrow(g.context, handle.raw, unit);
        auto mapping = cushim::reservation::borrow(g.context, start.raw, unit)
                           .map(0, memory, cushim::access::read_write);
        g.stream.fill_raw(static_cast<int *>(mapping.ptr()), 1, 4);
    }
    auto range = cushim::reservation::adopt(g.context, start.raw, unit);
    auto memory = cushim::physical_memory::adopt(g.context, handle.raw, unit);
    auto mapping = range.map(0, memory, cushim::access::read_write);
    EXPECT(memory.raw() == handle.raw);
    EXPECT(g.read(ints::borrow(static_cast<int *>(mapping.ptr()), 1)) == list{4});
}

TEST(growing_buffer_keeps_its_address_and_contents_and_gives_memory_back) {
    gpu g;
    const size_t per_granule = cushim::mapping_granularity(g.context.device()) / sizeof(int);
    EXPECT_REFUSED("overflow", cushim::growing_buffer<int>(g.context, SIZE_MAX / 2));
    cushim::growing_buffer<int> cache(g.context, 8 * per_granule);
    int *start = cache.ptr();
    EXPECT(start && cache.size() == 0 && cache.capacity() == 0 && cache.max_size() == 8 * per_granule);
    cache.resize(2);
    g.stream.fill_async(cache.view(), 1);
    g.add.launch(g.stream, {1, 2}, cache.ptr(), 10, 2);
    cache.resize(per_granule + 1);
    g.stream.fill_async(cache.slice(2, per_granule - 1), 3);
    EXPECT_REFUSED("can grow to", cache.resize(8 * per_granule + 1));
    EXPECT_REFUSED("overflow", cache.resize(SIZE_MAX / 2));
    EXPECT(cache.ptr() == start && cache.size() == per_granule + 1 && cache.capacity() == 2 * per_granule);
    EXPECT(g.read(cache.slice(per_granule - 1, 2)) == list{3, 3});

    cache.resize(3);
    cache.shrink_to_fit(g.stream);
    EXPECT(cache.capacity() == per_granule);
    ints fixed = std::move(cache).into_buffer();
    EXPECT(fixed.allocator() == cushim::allocator::virtual_memory && g.read(fixed) == list{11, 11, 3});
    EXPECT(!cache.ptr() && cache.size() == 0);
}

TEST(mapping_outlives_a_reset_and_a_growing_buffer_is_refused) {
    gpu old;
    const cushim::physical_memory memory(old.context, 1);
    const auto mapping = cushim::reservation(old.context, 1).map(0, memory, cushim::access::read_write);
    old.stream.fill_raw(static_cast<int *>(mapping.ptr()), 1, 9);
    cushim::growing_buffer<int> cache(old.context, 2);
    cache.resize(1);
    cushim::device(0).reset();

    gpu g;
    EXPECT(g.read(ints::borrow(static_cast<int *>(mapping.ptr()), 1)) == list{9});
    EXPECT_THROWS(CUSHIM_ERROR_RESET, "was reset", cache.resize(2));
}
