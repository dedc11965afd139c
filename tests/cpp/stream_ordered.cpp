// Buffers that are allocated and freed in a stream's order, in captures too, and staged uploads.
#include <thread>

#include "test.hpp"

TEST(pool_buffers_are_zeroed_staged_and_cloned) {
    gpu g;
    cushim::pool pool(g.context);
    g.stream.fill_async(ints::pooled_in(pool, g.stream, 4), -1);
    ints zeros = ints::zeros_in(pool, g.stream, 4);
    list host{1, 2, 3};
    ints staged = ints::from_host_staged(g.stream, host);
    host = {8, 9};
    zeros.slice(1, 2).upload_staged_async(g.stream, host);
    host = {0, 0};
    ints clone = ints::clone_async(g.stream, staged.slice(1, 2));
    g.stream.fill_async(staged, 7);
    EXPECT(g.read(zeros) == list{0, 8, 9, 0} && pool.usage().used >= 16);
    EXPECT(g.read(clone) == list{2, 3} && clone.allocator() == cushim::allocator::pool);
    EXPECT(g.read(ints::clone_async(g.stream, staged)) == list{7, 7, 7});

    EXPECT_REFUSED("has 4 elements and the source has 2", zeros.upload_staged_async(g.stream, host));
    EXPECT_REFUSED("device or managed", ints::pinned(g.context, 2).upload_staged_async(g.stream, host));
    EXPECT_REFUSED("overflow", ints::zeros(g.stream, SIZE_MAX / 4 + 2));
    EXPECT_REFUSED("`pool`", ints::zeros_in({}, g.stream, 1));
    EXPECT_REFUSED("overflow", ints::from_host_staged(g.stream, {host.data(), SIZE_MAX}));
    EXPECT_REFUSED("`buffer`", ints::clone_async(g.stream, ints()));
}

TEST(captured_step_allocates_and_frees_at_every_launch) {
    gpu g;
    ints total = g.with({0, 0});
    auto mix = g.module.kernel<int *, const int *, unsigned, unsigned>("mix");
    auto graph = g.stream.capture([&] {
        list host{1, 2};
        ints scratch = ints::zeros(g.stream, 2), input = ints::from_host_staged(g.stream, host);
        mix.launch(g.stream, {1, 2}, scratch.ptr(), input.ptr(), 0, 2);
        mix.launch(g.stream, {1, 2}, total.ptr(), scratch.ptr(), 0, 2);
    });
    auto exec = graph.instantiate();
    for (int i = 0; i < 3; i++) exec.launch(g.stream);
    EXPECT(g.read(total) == list{993, 2 * 993});

    auto reserved = [&] {
        const int reserved_now = 2;
        auto guard = g.context.push();
        auto *attribute = cushim::driver_symbol<int(int, int, uint64_t *)>("cuDeviceGetGraphMemAttribute");
        uint64_t bytes = 0;
        cushim::check_driver(attribute(0, reserved_now, &bytes));
        return bytes;
    };
    exec.destroy(), graph.destroy();
    EXPECT(reserved() > 0);
    g.context.device().trim_graph_memory();
    EXPECT(reserved() == 0);
    EXPECT_REFUSED("no device -1", cushim::cpu.trim_graph_memory());
}

TEST(buffer_that_outlives_its_capture_holds_the_latest_launchs_result) {
    gpu g;
    ints counter = g.with({0}), result;
    auto graph = g.stream.capture([&] {
        g.add.launch(g.stream, {1, 1}, counter.ptr(), 1, 1);
        result = ints::clone_async(g.stream, counter);
    });
    auto options = cushim::instantiate_options().auto_free_on_launch();
    auto exec = graph.instantiate_with(options);
    list early{-1};
    EXPECT_REFUSED("no memory until", result.download(g.stream, early));
    for (int launch = 1; launch <= 3; launch++) {
        exec.launch(g.stream);
        EXPECT(g.read(result) == list{launch});
    }
    EXPECT_REFUSED("choose one option", graph.instantiate_with(options.device_launch()));
    exec.destroy(), graph.destroy();
    EXPECT(g.read(result) == list{3});
}

TEST(instantiate_options_reach_the_driver) {
    gpu g;
    ints data = g.with({0});
    auto add_on = [&](cushim::stream_ref stream) {
        return stream.capture([&] { g.add.launch(stream, {1, 1}, data.ptr(), 1, 1); });
    };
    auto flags_with = [&](const cushim::instantiate_options &options) {
        auto exec = add_on(g.stream).instantiate_with(options);
        auto *get_flags = cushim::driver_symbol<int(CUgraphExec_st *, uint64_t *)>("cuGraphExecGetFlags");
        auto guard = g.context.push();
        uint64_t flags = 0;
        cushim::check_driver(get_flags(exec.raw(), &flags));
        return flags;
    };
    EXPECT(flags_with({}) == 0);
    EXPECT(flags_with(cushim::instantiate_options().auto_free_on_launch()) == 1);
    EXPECT(flags_with(cushim::instantiate_options().device_launch()) == 4);
    auto on_host = g.stream.capture([&] { g.stream.add_host_function([] {}); });
    EXPECT_THROWS(1, "must hold kernels", on_host.instantiate_with(cushim::instantiate_options().device_launch()));

    // The driver does not report this flag, but with it an update can't change a priority.
    auto urgent = add_on(cushim::stream(g.context, cushim::stream_options().priority(-1)));
    auto prioritised = add_on(g.stream).instantiate_with(cushim::instantiate_options().use_node_priority());
    EXPECT(prioritised.update(urgent) != cushim::update_result::applied);
    EXPECT(add_on(g.stream).instantiate().update(urgent) == cushim::update_result::applied);
}

TEST(buffer_of_the_per_thread_stream_is_freed_in_order_from_another_thread) {
    gpu g;
    cushim::pool pool(g.context);
    auto stream = cushim::stream::per_thread(g.context);
    auto spin = g.module.kernel<uint64_t>("spin");
    ints out = g.with({0}), doomed = ints::zeros_in(pool, stream, 1);
    g.add.launch(stream, {1, 1}, doomed.ptr(), 9, 1);
    spin.launch(stream, {1, 1}, 20'000'000);
    stream.copy_async(out, doomed);
    // If the free were in this thread's order alone, the zeros would overwrite memory that is in use.
    std::thread([&] {
        doomed.destroy();
        ints::zeros_in(pool, stream, 1).destroy();
        stream.synchronize();
    }).join();
    g.context.synchronize();
    EXPECT(g.read(out) == list{9} && pool.usage().used == 0);
}
