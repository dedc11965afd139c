// cuBLAS multiplies two matrices on a shim stream and shim buffers. main then ends as many programs
// do, with cudaDeviceReset() ahead of the destructors.
#include <cuda_shim.h>

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <memory>
#include <vector>

#define REQUIRE(...) \
    if (!(__VA_ARGS__)) printf("line %d: not true: %s\n", __LINE__, #__VA_ARGS__), fflush(stdout), _Exit(1)

struct Destroy {
    void operator()(cushim_context *it) const { REQUIRE(!CUSHIM_REPORT(cushim_context_destroy(it))); }
    void operator()(cushim_stream *it) const { REQUIRE(!CUSHIM_REPORT(cushim_stream_destroy(it))); }
    void operator()(cushim_buffer *it) const { REQUIRE(!CUSHIM_REPORT(cushim_buffer_destroy(it))); }
};
template <class T> using Owned = std::unique_ptr<T, Destroy>;

static struct Last {
    ~Last() { puts("the static objects were destroyed"); }
} last;
static Owned<cushim_context> static_context;
static Owned<cushim_buffer> static_buffer;

static float *floats(const cushim_buffer *buffer) { return static_cast<float *>(cushim_buffer_ptr(buffer)); }

int main() {
    constexpr int M = 96, N = 80, K = 112;
    // Small whole numbers, so that the product is exact. The matrices are stored by columns.
    std::vector<float> left(M * K), right(K * N), product(M * N);
    for (int i = 0; i < M * K; i++) left[i] = float(i % 13 - 6);
    for (int i = 0; i < K * N; i++) right[i] = float(i % 11 - 5);

    cushim_context *context;
    cushim_stream *stream;
    cushim_buffer *a, *b, *c;
    CUSHIM_CHECK(cushim_device_primary_context(0, &context));
    CUSHIM_CHECK(cushim_stream_create(context, &stream));
    CUSHIM_CHECK(cushim_buffer_from_slice(stream, left.data(), 4 * left.size(), &a));
    CUSHIM_CHECK(cushim_buffer_pooled(stream, 4 * right.size(), &b));
    CUSHIM_CHECK(cushim_buffer_device(context, 4 * product.size(), &c));
    static_context.reset(context), static_buffer.reset(a);
    Owned<cushim_stream> own_stream(stream);
    Owned<cushim_buffer> own_b(b), own_c(c);

    cublasHandle_t blas;
    const float one = 1, zero = 0;
    bool shared = false;
    CUSHIM_CHECK_RUNTIME(cudaSetDevice(0));
    CUSHIM_CHECK(cushim_context_is_current(context, &shared));
    REQUIRE(shared);
    REQUIRE(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS);
    REQUIRE(cublasSetStream(blas, cushim_stream_raw(stream)) == CUBLAS_STATUS_SUCCESS);
    CUSHIM_CHECK_RUNTIME(cudaMemcpyAsync(floats(b), right.data(), 4 * right.size(),
                                         cudaMemcpyHostToDevice, cushim_stream_raw(stream)));
    REQUIRE(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, M, N, K, &one, floats(a), M, floats(b), K,
                        &zero, floats(c), M) == CUBLAS_STATUS_SUCCESS);
    CUSHIM_CHECK(cushim_buffer_download(c, stream, 0, product.data(), 4 * product.size()));
    REQUIRE(cublasDestroy(blas) == CUBLAS_STATUS_SUCCESS);

    int wrong = 0;
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++) sum += left[k * M + i % M] * right[i / M * K + k];
        wrong += product[i] != sum;
    }
    printf("%d of %d elements are wrong\n", wrong, M * N);
    REQUIRE(wrong == 0);

    // Nothing tells the shim of this: each destructor must find out for itself.
    CUSHIM_CHECK_RUNTIME(cudaDeviceReset());
    own_c.reset();
    REQUIRE(cushim_stream_synchronize(stream) == CUSHIM_ERROR_RESET);
    puts(cushim_error_message());
}
