// Four kernels on four streams, each followed by a download. Four more kernels, on four other
// streams, start once the first four are done, while the downloads run. The host never waits.
//
// The downloads go to pinned memory. A copy to pageable memory may block the host until it is done.
#include <algorithm>
#include <cstdio>
#include <cuda_shim.hpp>

using numbers = cushim::buffer<unsigned>;

int main(int argc, char **argv) try {
    auto context = cushim::device(0).primary_context();
    auto module = cushim::module::load_file(context, argc > 1 ? argv[1] : "kernels/kernels.ptx");
    auto add = module.kernel<unsigned *, unsigned, unsigned>("add");
    auto mix = module.kernel<unsigned *, const unsigned *, unsigned, unsigned>("mix");

    const unsigned lanes = 4, n = 1 << 14;
    cushim::stream first[lanes], second[lanes];
    numbers data[lanes], host[lanes], results = numbers::device(context, lanes);
    for (unsigned i = 0; i < lanes; i++) {
        first[i] = cushim::stream(context);
        second[i] = cushim::stream(context);
        data[i] = numbers::device(context, n);
        host[i] = numbers::pinned(context, n);
    }
    cushim::barrier barrier(context);

    for (unsigned i = 0; i < lanes; i++) {
        first[i].fill_async(data[i], 0);
        add.launch(first[i], cushim::launch_config::for_elements(n, 256), data[i].ptr(), i + 1, n);
    }
    // This comes before the downloads are queued, so it waits for the kernels alone.
    barrier.wait(second, first);
    for (unsigned i = 0; i < lanes; i++) {
        first[i].copy_async(host[i], data[i]);
        auto result = results.slice(i, 1);
        second[i].fill_async(result, 0);
        mix.launch(second[i], {1, 1}, result.ptr(), data[(i + 1) % lanes].ptr(), 100, 1);
    }
    context.synchronize();

    unsigned mixed[lanes];
    results.download(second[0], mixed);
    bool right = true;
    for (unsigned i = 0; i < lanes; i++) {
        auto downloaded = host[i].host_data();
        std::printf("lane %u downloaded %u and mixed %u\n", i, downloaded[0], mixed[i]);
        right &= std::count(downloaded.begin(), downloaded.end(), i + 1) == n;
        right &= mixed[i] == 100 + (i + 1) % lanes + 1;
    }
    return right ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
