// Green contexts, and work on their streams.
#include "test.hpp"

using cushim::green_context;

TEST(split_gives_parts_that_can_be_listed_moved_and_cloned) {
    const int multiprocessor_count = 16;
    gpu g;
    std::vector<uint32_t> sizes{8, 16, green_context::rest};
    cushim::green_context_list parts;
    parts = green_context::split(g.context, {8});
    parts = green_context::split(g.context, sizes);
    uint32_t total = 0;
    for (cushim::green_context_ref part : parts) total += part.multiprocessors();
    EXPECT(parts.size() == 3 && parts[1].multiprocessors() == 16 && parts[1].context() == g.context);
    EXPECT(static_cast<int>(total) == g.context.device().attribute(multiprocessor_count));

    green_context moved = std::move(parts[0]), clone = green_context::clone(parts[1]);
    cushim::green_context_list taken = std::move(parts);
    EXPECT(parts.size() == 0 && !taken[0] && clone.raw() == taken[1].raw());
    taken = {};
    cushim::stream urgent = clone.new_stream_with(cushim::stream_options().priority(-1));
    EXPECT(urgent.priority() == -1 && urgent.green_context().raw() == clone.raw());
    EXPECT(moved.new_stream().green_context().raw() == moved.raw() && !g.stream.green_context());
}

TEST(green_stream_takes_the_primary_contexts_kernels_and_batches) {
    gpu g;
    ints data = g.with({0, 10});
    cushim::stream stream = green_context::split(g.context, {16, green_context::rest})[0].new_stream();
    cushim::batch batch(g.context);
    g.add.launch(stream, {1, 2}, data.ptr(), 1000, 2);
    for (int round = 1; round <= 4; round++) {
        for (int i = 0; i < 8; i++) batch.launch(g.add, {1, 2}, data.ptr(), round, 2);
        batch.submit(stream);
    }
    stream.synchronize();
    EXPECT(g.read(data) == list{1080, 1090} && batch.stats().hits == 2);
}

TEST(bad_splits_and_green_streams_are_refused) {
    gpu g;
    EXPECT_REFUSED("no size is given", green_context::split(g.context, {}));
    EXPECT_REFUSED("is 100000, and only", green_context::split(g.context, {8, 100000}));
    auto parts = green_context::split(g.context, {8});
    EXPECT_REFUSED("blocking", parts[0].new_stream_with(cushim::stream_options().blocking()));
    EXPECT_REFUSED("`green`", green_context::clone({}));

    cushim::error_trap trap;
    parts = green_context::split(g.context, {8, 0});
    EXPECT(trap.failure() && parts.size() == 2 && !parts[0] && !parts[1]);
    EXPECT(!parts[0].new_stream() && std::strstr(trap.failure()->message(), "`green` is null"));
}
