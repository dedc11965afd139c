/* A loop of plain launches, which a batch replays as one graph. Usage: batch [kernels.ptx] */
#include <cuda_shim.h>

enum { ROUNDS = 6, STEPS = 8 };

static cushim_context *context;
static cushim_stream *stream;
static cushim_module *module;
static cushim_kernel *add;
static cushim_buffer *total;
static cushim_batch *batch;

static int run(const char *ptx) {
    int expected = 0, found;
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_stream_create(context, &stream));
    CUSHIM_TRY(cushim_module_load_file(context, ptx, &module));
    CUSHIM_TRY(cushim_module_kernel(module, "add", CUSHIM_SIZES(int *, int, unsigned), &add));
    CUSHIM_TRY(cushim_buffer_from_slice(stream, &expected, sizeof expected, &total));
    CUSHIM_TRY(cushim_batch_create(context, &batch));

    int *data = cushim_buffer_ptr(total);
    unsigned n = 1;
    cushim_launch_config config = cushim_launch_config_for_elements(n, 32);
    for (int round = 0; round < ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++) {
            /* Only the first step changes from round to round, so only its node is patched. */
            int value = step == 0 ? 100 * round : step;
            CUSHIM_TRY(cushim_batch_launch(batch, add, &config, CUSHIM_ARGS(data, value, n)));
            expected += value;
        }
        CUSHIM_TRY(cushim_batch_submit(batch, stream));
    }
    CUSHIM_TRY(cushim_buffer_download(total, stream, 0, &found, sizeof found));

    cushim_batch_stats_info stats = CUSHIM_INIT(cushim_batch_stats_info);
    CUSHIM_TRY(cushim_batch_stats(batch, &stats));
    printf("the total is %d, and should be %d\n", found, expected);
    printf("%d plain, %d built, %d replayed with %d nodes patched\n", (int)stats.plain,
           (int)stats.builds, (int)stats.hits, (int)stats.patched_nodes);
    return found != expected;
}

int main(int argc, char **argv) {
    int failed = run(argc > 1 ? argv[1] : "kernels/kernels.ptx");
    failed |= CUSHIM_REPORT(cushim_buffer_destroy(total));
    failed |= CUSHIM_REPORT(cushim_batch_destroy(batch));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(add));
    failed |= CUSHIM_REPORT(cushim_module_destroy(module));
    failed |= CUSHIM_REPORT(cushim_stream_destroy(stream));
    failed |= CUSHIM_REPORT(cushim_context_destroy(context));
    return failed != 0;
}
