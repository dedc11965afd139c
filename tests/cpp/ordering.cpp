// Forks and joins, external events, host functions, and words that streams write and wait for.
#include <chrono>
#include <future>
#include <memory>
#include <stdexcept>

#include "test.hpp"

using namespace std::chrono_literals;

static void delay(const gpu &g, cushim::stream_ref stream) {
    g.module.kernel<uint64_t>("spin").launch(stream, {1, 1}, 5'000'000);
}

TEST(branch_of_a_cloned_stream_runs_between_its_fork_and_its_join) {
    gpu g;
    ints from = g.with({0}), to = g.with({0});
    CUstream_st *raw = g.stream.raw();
    g.stream = cushim::stream::clone(g.stream);
    EXPECT(g.stream.raw() == raw);
    delay(g, g.stream);
    g.stream.fill_async(from, 5);
    cushim::stream branch = g.stream.fork();
    branch.copy_async(to, from);
    delay(g, branch);
    g.add.launch(branch, {1, 1}, to.ptr(), 1, 1);
    g.stream.join(branch);
    EXPECT(g.read(to) == list{6} && branch.raw() != raw);
    EXPECT_REFUSED("`other`", g.stream.join({}));
    EXPECT_REFUSED("`stream`", cushim::stream().fork());
    EXPECT_REFUSED("`stream`", cushim::stream::clone({}));
}

TEST(external_events_order_each_launch_with_other_streams) {
    gpu g;
    cushim::stream other(g.context);
    cushim::event ready(g.context), done(g.context);
    ints input = g.with({0}), output = g.with({0});
    auto graph = g.stream.capture([&] {
        g.stream.wait_external(ready);
        g.stream.copy_async(output, input);
        delay(g, g.stream);
        g.add.launch(g.stream, {1, 1}, output.ptr(), 100, 1);
        done.record_external(g.stream);
    });
    auto exec = graph.instantiate();
    for (int launch = 1; launch <= 2; launch++) {
        delay(g, other);
        other.fill_async(input, launch);
        ready.record(other);
        exec.launch(g.stream);
        other.wait(done);
        list found(1);
        output.download(other, found);
        EXPECT(found == list{100 + launch});
    }
    EXPECT_REFUSED("`event`", g.stream.wait_external({}));
    EXPECT_REFUSED("`stream`", done.record_external({}));
}

static int plain_calls = 0;
static void plain_function() { plain_calls++; }

TEST(host_function_is_any_callable_and_ends_when_it_cannot_run_again) {
    gpu g;
    ints word = ints::mapped(g.context, 1);
    int *host = word.host_data().data();
    // A promise that ends unkept makes its future ready.
    auto doubler = [&](std::future<void> &ended) {
        std::promise<void> alive;
        ended = alive.get_future();
        return [host, kept = std::move(alive), runs = 0]() mutable { *host = 2 * *host + ++runs; };
    };
    std::future<void> once, captured, refused;
    g.add.launch(g.stream, {1, 1}, word.ptr(), 1, 1);
    g.stream.add_host_function(doubler(once));
    g.stream.add_host_function(plain_function);
    EXPECT(g.read(word) == list{3} && plain_calls == 1);
    EXPECT(once.wait_for(60s) == std::future_status::ready);

    auto exec = g.stream.capture([&] { g.stream.add_host_function(doubler(captured)); }).instantiate();
    exec.launch(g.stream), exec.launch(g.stream);
    EXPECT(g.read(word) == list{16} && captured.wait_for(0s) == std::future_status::timeout);
    exec.destroy();
    EXPECT(captured.wait_for(60s) == std::future_status::ready);

    EXPECT_REFUSED("`stream`", cushim::stream_ref().add_host_function(doubler(refused)));
    EXPECT(refused.wait_for(0s) == std::future_status::ready);
}

extern "C" void cpp_throw_from_a_host_function() {
    std::set_terminate([] { std::fputs("terminated\n", stderr), _exit(7); });
    gpu g;
    g.stream.add_host_function([] { throw std::runtime_error("thrown"); });
    g.stream.synchronize();
}

TEST(words_are_written_and_waited_for) {
    using cushim::condition;
    gpu g;
    auto flag = cushim::buffer<uint32_t>::mapped(g.context, 1);
    auto wide = cushim::buffer<uint64_t>::device(g.context, 1);
    uint32_t *narrow = wide.cast<uint32_t>().ptr();
    g.stream.wait_u32(flag.ptr(), condition::bit_and, 6);
    g.stream.write_u64(wide.ptr(), uint64_t{7} << 32);
    g.stream.write_u32(narrow, 5);
    g.stream.wait_u32(narrow, condition::equal, 5);
    g.stream.wait_u32(narrow, condition::bit_nor, 8);
    g.stream.wait_u64(wide.ptr(), condition::at_least, uint64_t{6} << 32);
    EXPECT(!g.stream.synchronize_timeout(5ms));
    __atomic_store_n(flag.host_data().data(), 2u, __ATOMIC_RELEASE);
    EXPECT(g.read(wide.cast<int>()) == list{5, 7});

    auto *odd = reinterpret_cast<uint64_t *>(narrow + 1);
    EXPECT_REFUSED("`word`", g.stream.write_u32(nullptr, 0));
    EXPECT_REFUSED("8 bytes", g.stream.write_u64(odd, 0));
    EXPECT_REFUSED("8 bytes", g.stream.wait_u64(odd, condition::equal, 0));
    EXPECT_REFUSED("`until` is 9", g.stream.wait_u32(narrow, condition(9), 0));
}
