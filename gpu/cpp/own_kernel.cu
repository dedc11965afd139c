// The C++ header under nvcc: the program's own kernels and cudart's objects, mixed with the shim's.
#include <cstdio>
#include <cstring>
#include <cuda_shim.hpp>

__global__ void scale(int *data, int factor, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] *= factor;
}

static int failures = 0;

static void expect(bool holds, const char *what) {
    std::printf("%s %s\n", holds ? "ok    " : "FAILED", what);
    failures += !holds;
}

int main() {
    auto context = cushim::device(0).primary_context();
    cudaStream_t raw;
    cushim::check_runtime(cudaStreamCreate(&raw));
    auto stream = cushim::stream::adopt(raw);
    int numbers[] = {1, 2, 3};
    auto data = cushim::buffer<int>::from_host(stream, numbers);

    auto kernel = cushim::kernel_of(context, scale);
    kernel.launch(stream, {dim3(1), dim3(3)}, data.ptr(), 2, 3);
    scale<<<1, 3, 0, stream.raw()>>>(data.ptr(), 3, 3);
    cushim::check_runtime(cudaGetLastError());
    cushim::batch batch(context);
    for (int i = 0; i < 3; i++) {
        batch.launch(kernel, {1, 3}, data.ptr(), 10, 3);
        batch.submit(stream);
    }
    data.download(stream, numbers);
    std::printf("the numbers are %d %d %d\n", numbers[0], numbers[1], numbers[2]);
    expect(numbers[0] == 6000 && numbers[1] == 12000 && numbers[2] == 18000, "all three ways ran");

    cushim::error_trap trap;
    const int line = __LINE__ + 1;
    kernel.launch(stream, {1, 2048}, data.ptr(), 1, 3);
    const cushim::error *refused = trap.failure();
    std::printf("%s\n", refused ? refused->what() : "no error");
    expect(refused && refused->line() == line && std::strstr(refused->file(), "own_kernel.cu"),
           "a refused launch has the caller's location");
    return failures != 0;
}
