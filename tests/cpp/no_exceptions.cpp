// The same API under -fno-exceptions, in one program with files that throw.
#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <thread>

#include "test.hpp"

static_assert(!CUSHIM_EXCEPTIONS);

#define EXPECT_TRAPPED(trap, code, text, ...) \
    static_cast<void>(__VA_ARGS__);           \
    expect_error(trap.failure(), code, text, __FILE__, __LINE__)

TEST(without_exceptions_kernels_and_graphs_run) {
    gpu g;
    ints data = g.with({1, 2});
    auto graph = g.stream.capture([&] { g.add.launch(g.stream, {1, 2}, data.ptr(), 10, 2); });
    graph.instantiate().launch(g.stream);
    EXPECT(g.read(data) == list{11, 12});
}

TEST(trapped_call_gives_an_empty_result_and_the_program_recovers) {
    gpu g;
    cushim::error_trap trap;
    EXPECT(!trap.failure());
    ints huge;
    EXPECT_TRAPPED(trap, 2, "OUT_OF_MEMORY", huge = ints::device(g.context, size_t{1} << 44));
    EXPECT(!huge && huge.empty());
    trap.clear();
    ints small = g.with({1});
    EXPECT(g.read(small) == list{1} && !trap.failure());

    list two{8, 9};
    EXPECT_TRAPPED(trap, CUSHIM_ERROR_INVALID_ARGUMENT, "has 2", small.download(g.stream, two));
    EXPECT(two == list{8, 9} && !small.slice(1, 1) && small.host_data().empty());
    EXPECT(cushim::graph_exec_ref().update({}) != cushim::update_result::applied && trap.failure());
}

TEST(trap_keeps_the_first_failure_that_was_not_seen) {
    cushim::error_trap trap;
    cushim::stream_ref().synchronize();
    cushim::event_ref().synchronize();
    EXPECT(std::strstr(trap.failure()->message(), "`stream`"));
    cushim::event_ref().synchronize();
    EXPECT(std::strstr(trap.failure()->message(), "`event`"));
}

TEST(traps_nest_and_belong_to_their_thread) {
    auto fail_and_ask = [] {
        cushim::error_trap inner;
        cushim::stream_ref().synchronize();
        EXPECT(inner.failure());
    };
    cushim::error_trap outer;
    fail_and_ask();
    std::thread(fail_and_ask).join();
    EXPECT(!outer.failure());
    cushim::stream_ref().synchronize();
    EXPECT(outer.failure());
}

TEST(trapped_failure_inside_a_step_fails_the_step) {
    gpu g;
    ints data = g.with({0});
    cushim::batch batch(g.context);
    cushim::error_trap trap;
    auto add = [&](int value) { g.add.launch(g.stream, {1, 1}, data.ptr(), value, 1); };
    batch.library_step(g.stream, 0, [&] {
        add(100);
        cushim::event_ref().synchronize();
    });
    EXPECT(std::strstr(trap.failure()->message(), "`event`"));
    EXPECT_TRAPPED(trap, CUSHIM_ERROR_STEP_FAILED, "returned 7",
                   batch.library_step(g.stream, 0, [&] { return add(10), 7; }));
    trap.clear();

    // A failure that the function has asked about is its own to deal with.
    batch.library_step(g.stream, 0, [&] {
        cushim::event_ref().synchronize();
        if (trap.failure()) add(1);
    });
    trap.clear();
    batch.submit(g.stream);
    EXPECT(g.read(data) == list{1} && !trap.failure());
}

extern "C" void cpp_fail_with_no_trap() {
#ifndef _WIN32
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
#endif
    static_cast<void>(cushim::device(99).primary_context());
}

extern "C" void cpp_fail_and_never_ask() {
    cushim::error_trap trap;
    cpp_fail_with_no_trap();
}
