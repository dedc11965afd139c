// Compiles a CUDA C++ kernel, runs it, and checks the result. It needs NVRTC.
#include <cstdio>
#include <cuda_shim.hpp>
#include <vector>

const char *source = R"(
extern "C" __global__ void square(int *x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
})";

int main() try {
    auto context = cushim::device(0).primary_context();
    cushim::stream stream(context);
    std::vector<int> numbers = {1, 2, 3, 4};

    auto square = cushim::jit::load(context, source).kernel<int *, unsigned>("square");
    auto x = cushim::buffer<int>::from_host(stream, numbers);
    square.launch(stream, cushim::launch_config::for_elements(4, 256), x.ptr(), 4u);
    x.download(stream, numbers);

    for (int number : numbers) std::printf("%d\n", number);
    return numbers == std::vector<int>{1, 4, 9, 16} ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
