// cuBLAS adds a matrix product to C four times: once on a shim stream, and then as a step of a batch.
#include <cublas_v2.h>

#include <cstdio>
#include <cuda_shim.hpp>
#include <memory>
#include <stdexcept>
#include <vector>

static void check_cublas(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

int main() try {
    // Small whole numbers, so that the products are exact. The matrices are stored by columns.
    const int n = 64;
    std::vector<float> host_a(n * n), host_b(n * n), host_c(n * n);
    for (int i = 0; i < n * n; i++) {
        host_a[i] = static_cast<float>(i % 13);
        host_b[i] = static_cast<float>(i % 11);
    }

    auto context = cushim::device(0).primary_context();
    context.bind();
    cushim::stream stream(context);
    auto workspace = cushim::buffer<char>::device(context, 32 << 20);

    cublasHandle_t blas;
    check_cublas(cublasCreate(&blas));
    // This is declared after the stream and the workspace, so it is destroyed before them.
    std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner(blas, cublasDestroy);
    check_cublas(cublasSetStream(blas, stream.raw()));
    check_cublas(cublasSetWorkspace(blas, workspace.ptr(), workspace.size_bytes()));

    auto a = cushim::buffer<float>::from_host_staged(stream, host_a);
    auto b = cushim::buffer<float>::from_host_staged(stream, host_b);
    auto c = cushim::buffer<float>::zeros(stream, n * n);
    const float one = 1;
    auto add_product = [&] {
        return cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a.ptr(), n, b.ptr(), n,
                           &one, c.ptr(), n);
    };
    check_cublas(add_product());

    cushim::batch batch(context);
    for (int round = 0; round < 3; round++) {
        auto key = cushim::step_key("add_product", n, a.ptr(), b.ptr(), c.ptr());
        batch.library_step(stream, key, add_product);
        batch.submit(stream);
    }
    c.download(stream, host_c);

    int right = 0;
    for (int i = 0; i < n * n; i++) {
        float sum = 0;
        for (int k = 0; k < n; k++) sum += host_a[k * n + i % n] * host_b[i / n * n + k];
        right += host_c[i] == 4 * sum;
    }
    std::printf("%d of %d results are right\n", right, n * n);
    return right == n * n ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
