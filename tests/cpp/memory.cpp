// Buffers, views, copies, pools and exchange.
#include <cuda_shim_arrow.h>

#include <memory>

#include "test.hpp"

// Every member compiles, called or not.
template class cushim::view<float>;
template class cushim::buffer<float>;

TEST(slices_count_elements_and_nest) {
    gpu g;
    ints all = g.with({0, 1, 2, 3, 4, 5});
    auto middle = all.slice(1, 4).slice(1, 2);
    EXPECT(middle.ptr() == all.ptr() + 2 && middle.bytes().size() == 8 && g.read(middle) == list{2, 3});
    const int values[] = {20, 30};
    middle.upload(g.stream, values);
    g.stream.copy(all.slice(4, 2), middle);
    g.stream.fill(all.slice(0, 1), -7);
    g.stream.fill_bytes(all.slice(1, 1), 1);
    EXPECT(g.read(all) == list{-7, 0x01010101, 20, 30, 20, 30});
    EXPECT(all.slice(6, 0).empty());
    EXPECT_REFUSED("2 elements from index 1 run past the end of 2", middle.slice(1, 2));
    EXPECT_REFUSED("past the end", middle.slice(1, SIZE_MAX));
}

TEST(copies_of_unequal_sizes_are_refused_and_write_nothing) {
    gpu g;
    ints three = g.with({1, 2, 3});
    list two{8, 9};
    EXPECT_REFUSED("destination has 3 elements and the source has 2", three.upload(g.stream, two));
    EXPECT_REFUSED("destination has 2 elements and the source has 3", three.download(g.stream, two));
    EXPECT_REFUSED("destination has 3", g.stream.copy_async(three, g.with(two)));
    EXPECT(g.read(three) == list{1, 2, 3} && two == list{8, 9});
}

TEST(counts_that_overflow_are_refused_and_zero_succeeds) {
    gpu g;
    int host = 0;
    EXPECT_REFUSED("overflow", ints::device(g.context, SIZE_MAX / 4 + 2));
    EXPECT_REFUSED("overflow", g.stream.upload_raw(g.with({1}).ptr(), &host, SIZE_MAX / 4 + 2));
    ints none = g.with({});
    g.stream.fill_async(none, 1);
    EXPECT(none && g.read(none).empty() && ints::pinned(g.context, 0).host_data().empty());
}

TEST(every_kind_of_buffer_knows_where_it_is_and_copies) {
    using kind = cushim::memory_kind;
    gpu g;
    list own(2048);
    cushim::pool pool(g.context);
    std::pair<ints, kind> kinds[] = {
        {ints::device(g.context, 3), kind::device},
        {ints::pooled(g.stream, 3), kind::device},
        {ints::pooled_in(pool, g.stream, 3), kind::device},
        {ints::pinned(g.context, 3), kind::pinned},
        {ints::pinned_with(g.context, 3, cushim::pinned_options().portable()), kind::pinned},
        {ints::pinned_with(g.context, 3, cushim::pinned_options().unzeroed()), kind::pinned},
        {ints::mapped(g.context, 3), kind::pinned},
        {ints::registered(g.context, {own.data(), 3}), kind::pinned},
        {ints::managed(g.context, 3), kind::managed},
    };
    ints source = g.with({1, 2, 3});
    for (auto &[buffer, expected] : kinds) {
        g.stream.copy_async(buffer, source);
        g.add.launch(g.stream, {1, 3}, buffer.ptr(), 10, 3);
        EXPECT(g.read(buffer) == list{11, 12, 13} && buffer.location().kind == expected);
        EXPECT(cushim::pointer_info(buffer.ptr()).location().kind == expected);
        if (buffer.location().is_host_accessible()) EXPECT(buffer.slice(1, 2).host_data()[1] == 13);
    }
    EXPECT(own[2] == 13 && pool.usage().used >= 12);
    EXPECT_REFUSED("device", source.host_data());
}

TEST(asynchronous_copies_and_fills_run_in_order) {
    gpu g;
    ints device = ints::device(g.context, 4), in = ints::pinned(g.context, 2), out = ints::pinned(g.context, 4);
    in.host_data()[1] = 5;
    g.stream.fill_bytes_async(device, 0xff);
    device.slice(1, 2).upload_async(g.stream, in.host_data());
    g.stream.fill_async(device.slice(3, 1), 9);
    device.download_async(g.stream, out.host_data());
    g.stream.synchronize();
    EXPECT(list(out.host_data().begin(), out.host_data().end()) == list{-1, 0, 5, 9});
}

TEST(rectangles_count_elements_and_stay_within_their_views) {
    gpu g;
    auto [rows, pitch] = ints::pitched(g.context, 2, 2);
    list host{1, 2, 0, 3, 4}, back(4);
    rows.upload_2d(g.stream, host, {2, 2, pitch, 3});
    rows.download_2d(g.stream, back, {2, 2, 2, pitch});
    EXPECT(back == list{1, 2, 3, 4} && g.read(rows.slice(pitch, 2)) == list{3, 4});

    ints flat = g.with({0, 0, 0, 0});
    g.stream.copy_2d(flat.slice(1, 2), rows.slice(1, pitch + 1), {1, 2, 1, pitch});
    EXPECT_REFUSED("don't fit", g.stream.copy_2d(flat.slice(0, 3), rows, {2, 2, 2, pitch}));
    EXPECT_REFUSED("don't fit", flat.slice(0, 3).upload_2d_async(g.stream, host, {2, 2, 2, 3}));
    EXPECT(g.read(flat) == list{0, 2, 4, 0});
}

TEST(bare_pointers_are_checked_and_count_elements) {
    gpu g;
    ints device = g.with({0, 0, 0, 0});
    int host[] = {1, 2}, back[4] = {};
    g.stream.upload_raw(device.ptr(), host, 2);
    g.stream.copy_raw(device.ptr() + 2, device.ptr(), 2);
    g.stream.download_raw(back, device.ptr(), 4);
    EXPECT(list(back, back + 4) == list{1, 2, 1, 2});
    EXPECT_REFUSED("swapped", g.stream.upload_raw(host, device.ptr(), 2));

    cushim::pointer_info info(device.ptr() + 1);
    EXPECT(info.base() == device.ptr() && !info.host_ptr() && info.primary_context() == g.context);
    EXPECT(cushim::pointer_info(host).location().device == cushim::cpu);
}

TEST(borrowed_buffer_holds_its_keeper_until_it_is_destroyed) {
    gpu g;
    auto owner = std::make_shared<ints>(g.with({1, 2}));
    EXPECT_REFUSED("", owner->keep_alive(owner));
    ints borrowed = ints::borrow(owner->ptr() + 1, 1);
    borrowed.keep_alive(owner);
    EXPECT(owner.use_count() == 2 && borrowed.allocator() == cushim::allocator::foreign);
    cushim::buffer<const int> fixed = std::move(borrowed).into_read_only();
    EXPECT(fixed.is_read_only() && g.read(fixed) == list{2});
    fixed = {};
    EXPECT(owner.use_count() == 1);
}

TEST(bytes_that_are_not_whole_elements_are_refused) {
    gpu g;
    EXPECT_REFUSED("6 bytes", ints::from_bytes(cushim::buffer<char>::device(g.context, 6).release()));
    EXPECT(g.read(ints::from_bytes(g.with({1, 2}).into_bytes().release())) == list{1, 2});
}

TEST(hints_apply_to_managed_memory_alone) {
    gpu g;
    ints managed = ints::managed(g.context, 4);
    managed.host_data()[3] = 6;
    managed.advise(cushim::advice::preferred_location, g.context.device());
    g.stream.prefetch(managed, g.context.device());
    g.stream.prefetch(managed, cushim::cpu);
    EXPECT(g.read(managed) == list{0, 0, 0, 6});
    EXPECT_REFUSED("managed", g.with({1}).advise(cushim::advice::read_mostly));
}

TEST(dlpack_stream_numbers_are_pythons) {
    gpu g;
    for (int64_t consumer : {-1, 1, 2}) cushim::hand_over_dlpack_raw(g.stream, consumer);
    EXPECT_REFUSED("stream is -2", cushim::hand_over_dlpack_raw(g.stream, -2));
}

TEST(dlpack_round_trip_keeps_memory_shape_and_type) {
    gpu g;
    ints matrix = g.with({1, 2, 3, 4, 5, 6});
    const int *start = matrix.ptr();
    const int64_t shape[] = {2, 3}, too_big[] = {3, 3};
    EXPECT_REFUSED("", cushim::export_dlpack(std::move(matrix), too_big));
    EXPECT(matrix.ptr() == start);

    auto tensor = cushim::import_dlpack(cushim::export_dlpack(std::move(matrix), shape));
    EXPECT(!matrix && tensor.shape().size() == 2 && tensor.shape()[1] == 3);
    EXPECT(tensor.as<int>().ptr() == start && g.read(tensor.as<int>()) == list{1, 2, 3, 4, 5, 6});
    EXPECT_REFUSED("type 0 of 32 bits", tensor.as<float>());
    cushim::release_dlpack(cushim::export_dlpack(g.with({1, 2}), {shape, 1}));
}

TEST(arrow_round_trip_keeps_memory_offset_and_type) {
    gpu g;
    auto array = cushim::arrow_array::of(g.with({1, 2, 3}));
    array.offset = 1;
    array.length = 2;
    ArrowDeviceArray exported;
    ArrowSchema schema;
    cushim::export_arrow(std::move(array), g.stream, exported, schema);
    EXPECT(!array.values && std::strcmp(schema.format, "i") == 0);

    auto imported = cushim::import_arrow(exported, schema, g.stream);
    EXPECT(g.read(imported.as<const int>()) == list{2, 3} && imported.null_count == 0);
    EXPECT_REFUSED("read-only", imported.as<int>());
    EXPECT_REFUSED("format \"i\"", imported.as<const unsigned>());
    schema.release(&schema);
}

TEST(queued_rectangles_and_bare_copies_count_elements) {
    gpu g;
    ints device = g.with({0, 0, 0, 0, 0, 0}), host = ints::pinned(g.context, 6);
    int *values = host.host_data().data();
    values[0] = 1, values[1] = 2;
    g.stream.upload_raw_async(device.ptr(), values, 2);
    g.stream.copy_raw_async(device.ptr() + 2, device.ptr() + 1, 1);
    // Elements 0 and 2 go to 3 and 5, and those two come back side by side.
    g.stream.copy_2d_async(device.slice(3, 3), device.slice(0, 3), {1, 2, 2, 2});
    device.slice(3, 3).download_2d_async(g.stream, {values + 2, 2}, {1, 2, 1, 2});
    g.stream.download_raw_async(values + 4, device.ptr() + 1, 2);
    g.stream.synchronize();
    EXPECT(g.read(device) == list{1, 2, 2, 1, 0, 2} && list(values, values + 6) == list{1, 2, 1, 2, 2, 2});
}

TEST(pointer_info_gives_the_allocation_and_its_addresses) {
    gpu g;
    ints device = ints::device(g.context, 1024);
    int host = 0;
    cushim::pointer_info info(device.ptr() + 1), plain(&host);
    EXPECT(info.size_bytes() == 4096 && info.device_ptr() == device.ptr() + 1);
    EXPECT(info.is_accessible_from(g.context.device()) && !plain.base());
}

TEST(pinned_options_reach_the_driver) {
    const unsigned write_combined = 4;
    gpu g;
    auto current = g.context.push();
    auto flags_with = [&](const cushim::pinned_options &options) {
        ints memory = ints::pinned_with(g.context, 1, options);
        auto *get_flags = cushim::driver_symbol<int(unsigned *, void *)>("cuMemHostGetFlags");
        unsigned flags = 0;
        cushim::check_driver(get_flags(&flags, memory.host_data().data()));
        return flags;
    };
    EXPECT(flags_with(cushim::pinned_options().write_combined()) & write_combined);
    EXPECT(!(flags_with(cushim::pinned_options()) & write_combined));
}

TEST(pool_keeps_up_to_its_threshold_until_trimmed) {
    const size_t size = 1 << 20;
    gpu g;
    cushim::pool pool(g.context);
    cushim::stream other(g.context);
    EXPECT(pool.release_threshold() == 0);
    pool.set_release_threshold(UINT64_MAX);
    EXPECT(pool.release_threshold() == UINT64_MAX);

    auto bytes = cushim::buffer<char>::pooled_in(pool, g.stream, size);
    g.stream.synchronize();
    EXPECT(pool.usage().used == size && cushim::pool::device_default(g.context).usage().used == 0);
    bytes.free_on(other);
    bytes.destroy();
    other.synchronize();
    EXPECT(pool.usage().used == 0 && pool.usage().reserved >= size);
    pool.trim(0);
    EXPECT(pool.usage().reserved == 0);
    EXPECT_REFUSED("only pool memory", g.with({1}).free_on(other));
}

TEST(bare_fills_and_rectangles_count_elements) {
    gpu g;
    ints device = ints::device(g.context, 8);
    int *at = device.ptr();
    g.stream.fill_raw(at, 8, -1);
    g.stream.fill_2d_raw(at, 2, 1, 2, short{5});
    g.stream.copy_2d_raw(at + 4, at, {1, 2, 3, 2});
    EXPECT(g.read(device) == list{5, -1, 5, -1, 5, -1, -1, 5});
    g.stream.fill_raw_async(at, 7, 0);
    g.stream.fill_2d_raw_async(at, 2, 1, 2, 6);
    g.stream.copy_2d_raw_async(at + 4, at, {1, 2, 1, 2});
    EXPECT_REFUSED("overflow", g.stream.fill_raw(at, SIZE_MAX / 4 + 2, 1));
    EXPECT_REFUSED("overflow", g.stream.fill_2d_raw(at, SIZE_MAX / 4 + 2, 1, 2, 1));
    EXPECT_REFUSED("overflow", g.stream.copy_2d_raw(at + 4, at, {SIZE_MAX / 4 + 2, 1, 1, 1}));
    EXPECT(g.read(device) == list{6, 0, 6, 0, 6, 6, 0, 5});
}

TEST(batch_takes_bare_pointers_and_rectangles_in_elements) {
    gpu g;
    ints device = ints::device(g.context, 12);
    int *at = device.ptr();
    cushim::batch batch(g.context);
    for (int i = 1; i <= 4; i++) {
        batch.fill_raw(at, 12, -1);
        batch.fill_2d_raw(at, 2, 1, 2, i);
        batch.copy_2d_raw(at + 4, at, {1, 2, 1, 2});
        batch.copy_2d(device.slice(7, 3), device.slice(4, 2), {1, 2, 2, 1});
        batch.copy_raw(at + 10, at + 1, 2);
        batch.submit(g.stream);
        EXPECT(g.read(device) == list{i, -1, i, -1, i, i, -1, i, -1, i, -1, i});
    }
}

TEST(cast_views_the_same_bytes_as_other_elements) {
    gpu g;
    ints data = g.with({1, 2, 3, 4});
    cushim::view<uint64_t> wide = data.slice(2, 2).cast<uint64_t>();
    g.stream.fill(wide, uint64_t{9} << 32);
    EXPECT(wide.size() == 1 && g.read(data) == list{1, 2, 0, 9});
    auto fixed = cushim::view<const int>(data).cast<short>();
    static_assert(std::is_same_v<decltype(fixed), cushim::view<const short>>);
    EXPECT(fixed.size() == 8 && g.read(fixed.slice(2, 2).cast<int>()) == list{2});
    EXPECT(data.slice(1, 0).cast<uint64_t>().empty());
    EXPECT_REFUSED("the 12 bytes", data.slice(0, 3).cast<uint64_t>());
    EXPECT_REFUSED("aligned elements of 8", data.slice(1, 2).cast<uint64_t>());
}

TEST(attached_managed_memory_serves_its_stream_and_then_the_host) {
    gpu g;
    ints managed = ints::managed(g.context, 1);
    g.stream.attach(managed, cushim::attachment::stream);
    g.add.launch(g.stream, {1, 1}, managed.ptr(), 3, 1);
    g.stream.attach(managed, cushim::attachment::host);
    g.stream.synchronize();
    managed.host_data()[0] *= 2;
    g.stream.attach(managed, cushim::attachment::global);
    EXPECT(g.read(managed) == list{6});
    auto legacy = cushim::stream::legacy(g.context);
    EXPECT_REFUSED("legacy default stream", legacy.attach(managed, cushim::attachment::stream));
    EXPECT_REFUSED("needs managed memory", g.stream.attach(g.with({1}), cushim::attachment::host));
}
