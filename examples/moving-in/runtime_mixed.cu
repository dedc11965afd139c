// A program that is half moved: the runtime API and the shim share memory and the default stream.
#include <cstdio>
#include <cuda_shim.hpp>
#include <vector>

__constant__ int factor;

__global__ void scale(int *data) { data[threadIdx.x] *= factor; }

int main() try {
    const int n = 256, three = 3;
    std::vector<int> numbers(n, 7);

    auto context = cushim::device(0).primary_context();
    context.bind();
    auto stream = cushim::stream::legacy(context);

    // Old code allocates, and a buffer takes over the duty to free.
    int *pointer;
    cushim::check_runtime(cudaMalloc(&pointer, n * sizeof(int)));
    auto data = cushim::buffer<int>::adopt(context, pointer, n, cushim::allocator::device);
    data.upload(stream, numbers);

    // Old code names no stream, so it runs between the upload and the download.
    cushim::check_runtime(cudaMemcpyToSymbol(factor, &three, sizeof three));
    scale<<<1, n>>>(data.ptr());
    cushim::check_runtime(cudaGetLastError());
    data.download(stream, numbers);

    const bool right = numbers == std::vector<int>(n, 21);
    std::printf("the results are %s\n", right ? "right" : "wrong");
    return right ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
