// A timed y = 2x + y on the shim. runtime_before.cu is the same program on the runtime API.
#include <cstdio>
#include <cuda_shim.hpp>
#include <vector>

__global__ void saxpy(float a, const float *x, float *y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

// Gives the kernel's time in milliseconds.
static float run(const std::vector<float> &host_x, std::vector<float> &host_y) {
    const unsigned n = host_x.size();
    auto context = cushim::device(0).primary_context();
    cushim::stream stream(context);
    auto timed = cushim::event_options().timing();
    cushim::event start(context, timed), end(context, timed);
    auto kernel = cushim::kernel_of(context, saxpy);

    auto x = cushim::buffer<float>::from_host(stream, host_x);
    auto y = cushim::buffer<float>::from_host(stream, host_y);

    start.record(stream);
    kernel.launch(stream, cushim::launch_config::for_elements(n, 256), 2.0f, x.ptr(), y.ptr(), n);
    end.record(stream);
    y.download(stream, host_y);
    return end.elapsed_ms_since(start);
}

int main() try {
    const unsigned n = 100000;
    std::vector<float> x(n), y(n, 1.0f);
    for (unsigned i = 0; i < n; i++) x[i] = static_cast<float>(i);
    const float milliseconds = run(x, y);

    unsigned right = 0;
    for (unsigned i = 0; i < n; i++) right += y[i] == 2.0f * x[i] + 1.0f;
    std::printf("%u of %u results are right, after %.3f ms\n", right, n, milliseconds);
    return right == n ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
