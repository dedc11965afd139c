// A loop of small launches, written plainly, that a batch turns into one graph launch each time.
#include <cinttypes>
#include <cstdio>
#include <cuda_shim.hpp>

int main(int argc, char **argv) try {
    auto context = cushim::device(0).primary_context();
    cushim::stream stream(context);
    auto module = cushim::module::load_file(context, argc > 1 ? argv[1] : "kernels/kernels.ptx");
    auto add = module.kernel<int *, int, unsigned>("add");
    int sum[] = {0};
    auto total = cushim::buffer<int>::from_host(stream, sum);

    cushim::batch batch(context);
    for (int iteration = 0; iteration < 5; iteration++) {
        for (int i = 0; i < 7; i++) batch.launch(add, {1, 1}, total.ptr(), 1, 1);
        // Only this launch changes, so only its node is patched.
        batch.launch(add, {1, 1}, total.ptr(), iteration, 1);
        batch.submit(stream);
    }

    total.download(stream, sum);
    auto stats = batch.stats();
    std::printf("the sum is %d, after %" PRIu64 " replays that patched %" PRIu64 " nodes\n", sum[0],
                stats.hits, stats.patched_nodes);
    return sum[0] == 5 * 7 + 10 ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
