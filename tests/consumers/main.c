/* Runs the kernel `add` from the PTX file named in the first argument. */
#include <cuda_shim.h>
#include <stdio.h>

int neighbour_answer(void);

int main(int argc, char **argv) {
    int numbers[] = {1, 2, 3}, ten = 10, *data;
    unsigned count = 3;
    cushim_launch_config config = cushim_launch_config_for_elements(count, 32);
    cushim_context *context;
    cushim_stream *stream;
    cushim_module *module;
    cushim_kernel *add;
    cushim_buffer *buffer;
    if (argc != 2) return 2;
#ifdef NEIGHBOUR
    ten = neighbour_answer() - 32;
#endif

    CUSHIM_CHECK(cushim_device_primary_context(0, &context));
    CUSHIM_CHECK(cushim_stream_create(context, &stream));
    CUSHIM_CHECK(cushim_module_load_file(context, argv[1], &module));
    CUSHIM_CHECK(cushim_module_kernel(module, "add", CUSHIM_SIZES(int *, int, unsigned), &add));
    CUSHIM_CHECK(cushim_buffer_from_slice(stream, numbers, sizeof numbers, &buffer));
    data = cushim_buffer_ptr(buffer);
    CUSHIM_CHECK(CUSHIM_LAUNCH(add, stream, &config, data, ten, count));
    CUSHIM_CHECK(cushim_buffer_download(buffer, stream, 0, numbers, sizeof numbers));
    printf("%d %d %d\n", numbers[0], numbers[1], numbers[2]);

    CUSHIM_CHECK(cushim_buffer_destroy(buffer));
    CUSHIM_CHECK(cushim_kernel_destroy(add));
    CUSHIM_CHECK(cushim_module_destroy(module));
    CUSHIM_CHECK(cushim_stream_destroy(stream));
    CUSHIM_CHECK(cushim_context_destroy(context));
    return 0;
}
