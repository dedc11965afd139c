/* A library is handed a bare pointer. It finds the device and the context, and copies the data home. */
#include <cuda_shim.h>
#include <string.h>

/* The library. Whatever writes `data` must have finished. */
static int bring_home(const void *data, size_t size, void *home) {
    static const char *const kinds[] = {"plain host", "pinned", "device", "managed"};
    cushim_pointer_info info = CUSHIM_INIT(cushim_pointer_info);
    CUSHIM_TRY(cushim_pointer_info_of(data, &info));
    printf("%s memory", kinds[info.location.kind]);
    if (info.location.kind == CUSHIM_MEMORY_HOST) {
        printf(", with no device\n");
        memcpy(home, data, size);
        return CUSHIM_SUCCESS;
    }
    printf(" of device %d, in an allocation of %zu bytes\n", info.location.device, info.size);

    cushim_context *context;
    cushim_stream *stream;
    CUSHIM_TRY(cushim_pointer_info_primary_context(&info, &context));
    int status = CUSHIM_REPORT(cushim_stream_create(context, &stream));
    if (!status) status = CUSHIM_REPORT(cushim_stream_copy_raw(stream, home, data, size));
    int closed = CUSHIM_REPORT(cushim_stream_destroy(stream));
    cushim_context_destroy(context);
    return status ? status : closed;
}

/* The application, which keeps its numbers on the last device. */
static cushim_context *context;
static cushim_stream *stream;
static cushim_buffer *buffers[3];

static int run(void) {
    static const int numbers[4] = {2, 3, 5, 7};
    const int *places[4] = {NULL, NULL, NULL, numbers};
    int devices;
    CUSHIM_TRY(cushim_device_count(&devices));
    CUSHIM_TRY(cushim_device_primary_context(devices - 1, &context));
    CUSHIM_TRY(cushim_stream_create(context, &stream));
    CUSHIM_TRY(cushim_buffer_device(context, sizeof numbers, &buffers[0]));
    CUSHIM_TRY(cushim_buffer_pooled(stream, sizeof numbers, &buffers[1]));
    CUSHIM_TRY(cushim_buffer_pinned(context, sizeof numbers, &buffers[2]));
    for (int i = 0; i < 3; i++) {
        CUSHIM_TRY(cushim_buffer_upload(buffers[i], stream, 0, numbers, sizeof numbers));
        places[i] = cushim_buffer_ptr(buffers[i]);
    }
    for (int i = 0; i < 4; i++) {
        int home[3] = {0};
        CUSHIM_TRY(bring_home(places[i] + 1, sizeof home, home));
        if (memcmp(home, numbers + 1, sizeof home) != 0) return puts("the copy is wrong"), 1;
    }
    return 0;
}

int main(void) {
    int failed = run();
    for (int i = 0; i < 3; i++) failed |= CUSHIM_REPORT(cushim_buffer_destroy(buffers[i]));
    failed |= CUSHIM_REPORT(cushim_stream_destroy(stream));
    failed |= CUSHIM_REPORT(cushim_context_destroy(context));
    return failed != 0;
}
