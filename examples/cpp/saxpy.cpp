// y = a * x + y on the GPU, checked against the CPU.
#include <cstdio>
#include <cuda_shim.hpp>
#include <vector>

int main(int argc, char **argv) try {
    auto context = cushim::device(0).primary_context();
    cushim::stream stream(context);
    auto module = cushim::module::load_file(context, argc > 1 ? argv[1] : "kernels/kernels.ptx");
    auto saxpy = module.kernel<float, const float *, float *, unsigned>("saxpy");

    const unsigned n = 1 << 16;
    std::vector<float> x(n), y(n, 1.0f);
    for (unsigned i = 0; i < n; i++) x[i] = static_cast<float>(i);
    auto device_x = cushim::buffer<float>::from_host(stream, x);
    auto device_y = cushim::buffer<float>::from_host(stream, y);

    auto config = cushim::launch_config::for_elements(n, 256);
    saxpy.launch(stream, config, 2.0f, device_x.ptr(), device_y.ptr(), n);
    device_y.download(stream, y);

    unsigned wrong = 0;
    for (unsigned i = 0; i < n; i++) wrong += y[i] != 2.0f * x[i] + 1.0f;
    std::printf("%u of %u results are right\n", n - wrong, n);
    return wrong == 0 ? 0 : 1;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
