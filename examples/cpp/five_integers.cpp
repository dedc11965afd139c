// Changes five integers in a kernel, and reads them on the host in three ways.
#include <algorithm>
#include <cstdio>
#include <cuda_shim.hpp>

const int before[] = {1, 2, 3, 4, 5}, after[] = {11, 12, 13, 14, 15};

static bool report(const char *way, cushim::host_span<const int> numbers) {
    std::printf("%8s:", way);
    for (int number : numbers) std::printf(" %d", number);
    std::printf("\n");
    return std::equal(numbers.begin(), numbers.end(), after);
}

int main(int argc, char **argv) try {
    auto context = cushim::device(0).primary_context();
    cushim::stream stream(context);
    auto module = cushim::module::load_file(context, argc > 1 ? argv[1] : "kernels/kernels.ptx");
    auto add = module.kernel<int *, int, unsigned>("add");

    // The CPU can't reach device memory, so the numbers are copied there and back.
    auto on_device = cushim::buffer<int>::from_host(stream, before);
    add.launch(stream, {1, 5}, on_device.ptr(), 10, 5);
    int copy[5];
    on_device.download(stream, copy);
    bool right = report("copy", copy);

    // Mapped memory stays on the host, and managed memory moves to whoever touches it.
    auto in_place = [&](const char *way, cushim::buffer<int> numbers) {
        std::copy_n(before, 5, numbers.host_data().begin());
        add.launch(stream, {1, 5}, numbers.ptr(), 10, 5);
        stream.synchronize();
        return report(way, numbers.host_data());
    };
    right &= in_place("mapped", cushim::buffer<int>::mapped(context, 5));
    right &= in_place("managed", cushim::buffer<int>::managed(context, 5));
    return right ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
