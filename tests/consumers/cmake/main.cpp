// Runs the kernel `add` from the PTX file named in the first argument.
#include <cstdio>
#include <cuda_shim.hpp>

int main(int, char **argv) {
    auto context = cushim::device(0).primary_context();
    cushim::stream stream(context);
    auto add = cushim::module::load_file(context, argv[1]).kernel<int *, int, unsigned>("add");
    int numbers[] = {1, 2, 3};
    auto buffer = cushim::buffer<int>::from_host(stream, numbers);
    add.launch(stream, {1, 3}, buffer.ptr(), 10, 3);
    buffer.download(stream, numbers);
    std::printf("%d %d %d\n", numbers[0], numbers[1], numbers[2]);
}
