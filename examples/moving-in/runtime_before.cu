// A timed y = 2x + y on the runtime API alone. runtime_after.cu is the same program on the shim.
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void saxpy(float a, const float *x, float *y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    std::exit(1);
}

// Gives the kernel's time in milliseconds.
static float run(const std::vector<float> &host_x, std::vector<float> &host_y) {
    const unsigned n = host_x.size();
    const size_t bytes = n * sizeof(float);
    check(cudaSetDevice(0));
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));

    float *x, *y;
    check(cudaMalloc(&x, bytes));
    check(cudaMalloc(&y, bytes));
    check(cudaMemcpy(x, host_x.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(y, host_y.data(), bytes, cudaMemcpyHostToDevice));

    check(cudaEventRecord(start));
    saxpy<<<(n + 255) / 256, 256>>>(2.0f, x, y, n);
    check(cudaGetLastError());
    check(cudaEventRecord(end));
    check(cudaMemcpy(host_y.data(), y, bytes, cudaMemcpyDeviceToHost));

    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    check(cudaFree(x));
    check(cudaFree(y));
    check(cudaEventDestroy(start));
    check(cudaEventDestroy(end));
    return milliseconds;
}

int main() {
    const unsigned n = 100000;
    std::vector<float> x(n), y(n, 1.0f);
    for (unsigned i = 0; i < n; i++) x[i] = static_cast<float>(i);
    const float milliseconds = run(x, y);

    unsigned right = 0;
    for (unsigned i = 0; i < n; i++) right += y[i] == 2.0f * x[i] + 1.0f;
    std::printf("%u of %u results are right, after %.3f ms\n", right, n, milliseconds);
    return right == n ? 0 : 1;
}
