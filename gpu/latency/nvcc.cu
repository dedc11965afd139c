// The launches that need nvcc or C++, interleaved with a direct baseline as `cushim latency` does it.
#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cuda_shim.hpp>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

__global__ void empty4(int *, int *, unsigned, float) {}

constexpr unsigned launches = 256;
constexpr int warm_up = 3, rounds = 300;

struct variant {
    const char *name;
    std::function<void()> run;
    std::vector<double> ns;
};

template <class Launch>
static variant repeating(const char *name, Launch launch) {
    return {name, [launch] { for (unsigned i = 0; i < launches; i++) launch(i); }, {}};
}

static double quantile(std::vector<double> values, double share) {
    std::sort(values.begin(), values.end());
    return values[static_cast<size_t>(std::ceil(share * values.size())) - 1];
}

static double median_ratio(const variant &own, const variant &baseline) {
    std::vector<double> ratios(own.ns.size());
    std::transform(own.ns.begin(), own.ns.end(), baseline.ns.begin(), ratios.begin(), std::divides<>());
    return quantile(ratios, 0.5);
}

int main() try {
    auto context = cushim::device(0).primary_context();
    context.bind();
    cushim::stream stream(context);
    auto kernel = cushim::kernel_of(context, empty4);
    auto data = cushim::buffer<int>::device(context, 64);
    cushim::batch batch(context);
    void *symbol;
    CUSHIM_CHECK(cushim_driver_symbol("cuLaunchKernel", &symbol));
    const auto driver_launch = reinterpret_cast<decltype(&cuLaunchKernel)>(symbol);
    const CUfunction function = kernel.raw();
    const cudaStream_t raw = stream.raw();
    int *a = data.ptr(), *b = a + 32;
    float d = 1;

    auto direct = [&](unsigned i) {
        void *args[] = {&a, &b, &i, &d};
        cushim::check_driver(driver_launch(function, 1, 1, 1, 32, 1, 1, 0, raw, args, nullptr));
    };
    std::vector<variant> variants = {
        repeating("direct", direct),
        repeating("direct, again", direct),
        repeating("cuda_shim.hpp", [&](unsigned i) { kernel.launch(stream, {1, 32}, a, b, i, d); }),
        repeating("<<<>>>", [&](unsigned i) { empty4<<<1, 32, 0, raw>>>(a, b, i, d); }),
        repeating("<<<>>>, checked", [&](unsigned i) {
            empty4<<<1, 32, 0, raw>>>(a, b, i, d);
            cushim::check_runtime(cudaGetLastError());
        }),
        repeating("cudaLaunchKernel", [&](unsigned i) {
            void *args[] = {&a, &b, &i, &d};
            cushim::check_runtime(cudaLaunchKernel(empty4, 1, 32, args, 0, raw));
        }),
        repeating("cushim::batch", [&](unsigned i) {
            batch.launch(kernel, {1, 32}, a, b, i, d);
            if (i + 1 == launches) batch.submit(stream);
        }),
    };

    std::vector<size_t> order(variants.size());
    std::iota(order.begin(), order.end(), 0);
    std::mt19937 random;
    for (int round = -warm_up; round < rounds; round++) {
        std::shuffle(order.begin(), order.end(), random);
        for (size_t index : order) {
            const auto start = std::chrono::steady_clock::now();
            variants[index].run();
            const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
            cushim::check_runtime(cudaGetLastError());
            stream.synchronize();
            if (round >= 0) variants[index].ns.push_back(time.count() / launches);
        }
    }

    const double noise = std::abs(median_ratio(variants[1], variants[0]) - 1);
    std::printf("Launch, 4 arguments, from C++ (%d rounds, noise floor %.2f%%)\n", rounds, 100 * noise);
    std::printf("  %-18s%12s%12s%12s\n", "ns per launch", "median", "p99", "ratio");
    for (const variant &own : variants) {
        std::printf("  %-18s%12.1f%12.1f%11.4fx\n", own.name, quantile(own.ns, 0.5),
                    quantile(own.ns, 0.99), median_ratio(own, variants[0]));
    }
    return 0;
} catch (const cushim::error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
