/* A pool of scratch memory as ggml keeps one: a stack that grows, and never moves what it has handed out.
 * Usage: virtual_memory [kernels.ptx] */
#include <cuda_shim.h>

static cushim_context *context;
static cushim_stream *stream;
static cushim_module *module;
static cushim_kernel *add;
static cushim_growing_buffer *pool;

static size_t pool_used(void) { return cushim_buffer_len(cushim_growing_buffer_as_buffer(pool)); }

/* Takes `size` bytes from the top. It calls the driver only if the pool has never been so full. */
static int pool_take(size_t size, void **out) {
    const size_t used = pool_used(), alignment = 256;
    CUSHIM_TRY(cushim_growing_buffer_resize(pool, used + (size + alignment - 1) / alignment * alignment));
    *out = (char *)cushim_buffer_ptr(cushim_growing_buffer_as_buffer(pool)) + used;
    return 0;
}

/* Gives back `block` and all that was taken after it. Later work on the same stream may reuse it at once. */
static int pool_give_back(void *block) {
    char *start = cushim_buffer_ptr(cushim_growing_buffer_as_buffer(pool));
    return cushim_growing_buffer_resize(pool, (size_t)((char *)block - start));
}

/* Adds 10 to `*total` by way of `n` numbers of scratch memory. */
static int step(int *total, unsigned n) {
    void *block;
    const int zero = 0, ten = 10;
    CUSHIM_TRY(pool_take(n * sizeof(int), &block));
    int *scratch = block, *last = scratch + n - 1;
    cushim_launch_config config = cushim_launch_config_for_elements(n, 256);
    CUSHIM_TRY(cushim_stream_fill_raw_async(stream, scratch, n * sizeof(int), &zero, sizeof zero));
    CUSHIM_TRY(cushim_stream_copy_raw_async(stream, last, total, sizeof(int)));
    CUSHIM_TRY(CUSHIM_LAUNCH(add, stream, &config, scratch, ten, n));
    CUSHIM_TRY(cushim_stream_copy_raw_async(stream, total, last, sizeof(int)));
    CUSHIM_TRY(pool_give_back(block));
    return 0;
}

static int run(const char *ptx) {
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_stream_create(context, &stream));
    CUSHIM_TRY(cushim_module_load_file(context, ptx, &module));
    CUSHIM_TRY(cushim_module_kernel(module, "add", CUSHIM_SIZES(int *, int, unsigned), &add));
    /* These are only addresses, so there may be more of them than the device has memory. */
    CUSHIM_TRY(cushim_growing_buffer_create(context, (size_t)32 << 30, &pool));

    void *total;
    int result = 1;
    CUSHIM_TRY(pool_take(sizeof result, &total));
    CUSHIM_TRY(cushim_stream_upload_raw(stream, total, &result, sizeof result));
    CUSHIM_TRY(step(total, 1000));
    /* This one grows the pool while the first may still be running. */
    CUSHIM_TRY(step(total, 600000));
    CUSHIM_TRY(cushim_stream_download_raw(stream, &result, total, sizeof result));
    printf("%d, with %zu bytes in use and %zu mapped\n", result, pool_used(),
           cushim_growing_buffer_capacity(pool));
    return result != 21;
}

int main(int argc, char **argv) {
    int failed = run(argc > 1 ? argv[1] : "kernels/kernels.ptx");
    /* Destroying the pool does not wait, and a failure may have left work queued. */
    if (pool) failed |= CUSHIM_REPORT(cushim_stream_synchronize(stream));
    failed |= CUSHIM_REPORT(cushim_growing_buffer_destroy(pool));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(add));
    failed |= CUSHIM_REPORT(cushim_module_destroy(module));
    failed |= CUSHIM_REPORT(cushim_stream_destroy(stream));
    failed |= CUSHIM_REPORT(cushim_context_destroy(context));
    return failed != 0;
}
