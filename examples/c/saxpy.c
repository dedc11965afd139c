/* y = a * x + y over a million floats. Usage: saxpy [kernels.ptx] */
#include <cuda_shim.h>

enum { N = 1 << 20 };

static cushim_context *context;
static cushim_stream *stream;
static cushim_module *module;
static cushim_kernel *saxpy;
static cushim_buffer *x, *y;
static float numbers[N];

static int run(const char *ptx) {
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_stream_create(context, &stream));
    CUSHIM_TRY(cushim_module_load_file(context, ptx, &module));
    CUSHIM_TRY(cushim_module_kernel(module, "saxpy", CUSHIM_SIZES(float, float *, float *, unsigned), &saxpy));

    for (int i = 0; i < N; i++) numbers[i] = (float)i;
    CUSHIM_TRY(cushim_buffer_from_slice(stream, numbers, sizeof numbers, &x));
    CUSHIM_TRY(cushim_buffer_from_slice(stream, numbers, sizeof numbers, &y));

    float a = 2, *x_ptr = cushim_buffer_ptr(x), *y_ptr = cushim_buffer_ptr(y);
    unsigned n = N;
    cushim_launch_config config = cushim_launch_config_for_elements(n, 256);
    CUSHIM_TRY(CUSHIM_LAUNCH(saxpy, stream, &config, a, x_ptr, y_ptr, n));
    CUSHIM_TRY(cushim_buffer_download(y, stream, 0, numbers, sizeof numbers));

    int wrong = 0;
    for (int i = 0; i < N; i++) wrong += numbers[i] != 3.0f * (float)i;
    printf("%d of %d results are wrong\n", wrong, N);
    return wrong;
}

int main(int argc, char **argv) {
    int failed = run(argc > 1 ? argv[1] : "kernels/kernels.ptx");
    /* Any order will do, and so will an object that was never made. */
    failed |= CUSHIM_REPORT(cushim_buffer_destroy(x));
    failed |= CUSHIM_REPORT(cushim_buffer_destroy(y));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(saxpy));
    failed |= CUSHIM_REPORT(cushim_module_destroy(module));
    failed |= CUSHIM_REPORT(cushim_stream_destroy(stream));
    failed |= CUSHIM_REPORT(cushim_context_destroy(context));
    return failed != 0;
}
