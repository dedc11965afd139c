/* Changes five integers in a kernel, and reads them on the host in three ways.
 * Usage: five_integers [kernels.ptx] */
#include <cuda_shim.h>
#include <string.h>

static const int before[5] = {1, 2, 3, 4, 5}, after[5] = {11, 12, 13, 14, 15};

static cushim_context *context;
static cushim_stream *stream;
static cushim_module *module;
static cushim_kernel *add;
static cushim_buffer *device, *mapped, *managed;

static int add_ten(const cushim_buffer *buffer) {
    int *data = cushim_buffer_ptr(buffer), ten = 10;
    unsigned n = 5;
    cushim_launch_config config = cushim_launch_config_for_elements(n, 32);
    return CUSHIM_LAUNCH(add, stream, &config, data, ten, n);
}

static int is_wrong(const char *way, const int *n) {
    printf("%-8s %d %d %d %d %d\n", way, n[0], n[1], n[2], n[3], n[4]);
    return memcmp(n, after, sizeof after) != 0;
}

/* The host and the kernel use the same memory, so the host must wait before it reads. */
static int in_place(const char *way, const cushim_buffer *buffer) {
    int *numbers = cushim_buffer_host_data(buffer);
    CUSHIM_TRY(numbers ? CUSHIM_SUCCESS : cushim_error_code());
    memcpy(numbers, before, sizeof before);
    CUSHIM_TRY(add_ten(buffer));
    CUSHIM_TRY(cushim_stream_synchronize(stream));
    return is_wrong(way, numbers);
}

static int run(const char *ptx) {
    int copy[5];
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_stream_create(context, &stream));
    CUSHIM_TRY(cushim_module_load_file(context, ptx, &module));
    CUSHIM_TRY(cushim_module_kernel(module, "add", CUSHIM_SIZES(int *, int, unsigned), &add));
    CUSHIM_TRY(cushim_buffer_from_slice(stream, before, sizeof before, &device));
    CUSHIM_TRY(cushim_buffer_mapped(context, sizeof before, &mapped));
    CUSHIM_TRY(cushim_buffer_managed(context, sizeof before, &managed));

    CUSHIM_TRY(add_ten(device));
    CUSHIM_TRY(cushim_buffer_download(device, stream, 0, copy, sizeof copy));
    return is_wrong("copied", copy) || in_place("mapped", mapped) || in_place("managed", managed);
}

int main(int argc, char **argv) {
    int failed = run(argc > 1 ? argv[1] : "kernels/kernels.ptx");
    failed |= CUSHIM_REPORT(cushim_buffer_destroy(device));
    failed |= CUSHIM_REPORT(cushim_buffer_destroy(mapped));
    failed |= CUSHIM_REPORT(cushim_buffer_destroy(managed));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(add));
    failed |= CUSHIM_REPORT(cushim_module_destroy(module));
    failed |= CUSHIM_REPORT(cushim_stream_destroy(stream));
    failed |= CUSHIM_REPORT(cushim_context_destroy(context));
    return failed != 0;
}
