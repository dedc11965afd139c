/* nanoarrow puts an array on the device, the shim imports it, runs a kernel on it and exports it,
 * and nanoarrow reads it back. Three streams take part, ordered only by the arrays' events. */
#include <cuda.h>
#include <cuda_shim.h>
#include <nanoarrow/nanoarrow_device.h>
#include <stdio.h>

#define EXPECT(condition)                                                       \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "line %d: %s is false; nanoarrow says \"%s\"\n",    \
                    __LINE__, #condition, error.message);                       \
            return 1;                                                           \
        }                                                                       \
    } while (0)
#define NANO(call) EXPECT((call) == NANOARROW_OK)

enum { COUNT = 100, ROUNDS = 3 };

static struct ArrowError error;
static cushim_stream *producer, *ours, *consumer;
static cushim_kernel *spin, *add;

static void (*nanoarrow_release)(struct ArrowArray *);
static int releases;

static void counted_release(struct ArrowArray *array) {
    releases++;
    nanoarrow_release(array);
}

/* Queues a delay, and then adds `value` to each number. */
static int add_late(const cushim_stream *stream, const void *data, int32_t value, uint32_t count) {
    cushim_launch_config one = {{1, 1, 1}, {1, 1, 1}, 0}, all = {{1, 1, 1}, {COUNT, 1, 1}, 0};
    uint64_t nanoseconds = 20000000;
    CUSHIM_TRY(cushim_kernel_launch(spin, stream, &one, CUSHIM_ARGS(nanoseconds)));
    CUSHIM_TRY(cushim_kernel_launch(add, stream, &all, CUSHIM_ARGS(data, value, count)));
    return 0;
}

/* Copies an array to another device, after its event, and waits. */
static int copy(struct ArrowDeviceArray *from, const struct ArrowSchema *schema,
                const cushim_stream *stream, struct ArrowDevice *to, struct ArrowDeviceArray *out) {
    CUstream raw = cushim_stream_raw(stream);
    struct ArrowDeviceArrayView view;
    ArrowDeviceArrayViewInit(&view);
    NANO(ArrowArrayViewInitFromSchema(&view.array_view, schema, &error));
    NANO(ArrowDeviceArrayViewSetArrayAsync(&view, from, &raw, &error));
    /* For fixed-width types, nanoarrow leaves both waits to its caller. */
    if (view.sync_event) {
        NANO(view.device->synchronize_event(view.device, view.sync_event, &raw, &error));
    }
    NANO(ArrowDeviceArrayViewCopyAsync(&view, to, out, &raw));
    ArrowDeviceArrayViewReset(&view);
    return CUSHIM_REPORT(cushim_stream_synchronize(stream));
}

/* Value i is i, or null for every `null_every`th. The producer's stream has yet to add 1000. */
static int produce(int null_every, int offset, struct ArrowDeviceArray *out,
                   struct ArrowSchema *schema) {
    struct ArrowDevice *gpu = ArrowDeviceCuda(ARROW_DEVICE_CUDA, 0);
    struct ArrowDeviceArray host;
    struct ArrowArray built;
    EXPECT(gpu != NULL);
    NANO(ArrowSchemaInitFromType(schema, NANOARROW_TYPE_INT32));
    NANO(ArrowArrayInitFromSchema(&built, schema, &error));
    NANO(ArrowArrayStartAppending(&built));
    for (int i = 0; i < COUNT; i++) {
        int is_null = null_every && i % null_every == 0;
        NANO(is_null ? ArrowArrayAppendNull(&built, 1) : ArrowArrayAppendInt(&built, i));
    }
    NANO(ArrowArrayFinishBuildingDefault(&built, &error));
    NANO(ArrowDeviceArrayInit(ArrowDeviceCpu(), &host, &built, NULL));
    CUSHIM_TRY(copy(&host, schema, producer, gpu, out));
    ArrowArrayRelease(&host.array);

    out->array.offset = offset;
    out->array.length = COUNT - offset;
    if (offset) out->array.null_count = -1;
    CUSHIM_TRY(add_late(producer, out->array.buffers[1], 1000, COUNT));
    EXPECT(out->sync_event != NULL);
    CUSHIM_TRY_DRIVER(cuEventRecord(*(CUevent *)out->sync_event, cushim_stream_raw(producer)));
    nanoarrow_release = out->array.release;
    out->array.release = counted_release;
    releases = 0;
    return 0;
}

static int verify(const struct ArrowArray *host, const struct ArrowSchema *schema, int null_every,
                  int offset) {
    struct ArrowArrayView view;
    NANO(ArrowArrayViewInitFromSchema(&view, schema, &error));
    NANO(ArrowArrayViewSetArray(&view, host, &error));
    NANO(ArrowArrayViewValidate(&view, NANOARROW_VALIDATION_LEVEL_FULL, &error));
    EXPECT(view.storage_type == NANOARROW_TYPE_INT32 && view.length == COUNT - offset);
    for (int i = offset; i < COUNT; i++) {
        int is_null = ArrowArrayViewIsNull(&view, i - offset);
        int value = (int)ArrowArrayViewGetIntUnsafe(&view, i - offset);
        if (is_null != (null_every && i % null_every == 0) || (!is_null && value != i + 1010)) {
            fprintf(stderr, "value %d is %d%s\n", i, value, is_null ? ", and null" : "");
            return 1;
        }
    }
    ArrowArrayViewReset(&view);
    return 0;
}

static int round_trip(int null_every, int offset) {
    cushim_arrow_array array = CUSHIM_INIT(cushim_arrow_array);
    struct ArrowDeviceArray given, returned, host;
    struct ArrowSchema given_schema, schema;
    int32_t last;
    CUSHIM_TRY(produce(null_every, offset, &given, &given_schema));
    const void *validity = given.array.buffers[0], *values = given.array.buffers[1];

    CUSHIM_TRY(cushim_arrow_import(&given, &given_schema, ours, &array));
    EXPECT(given.array.release == NULL && cushim_buffer_ptr(array.values) == values);
    EXPECT((array.validity != NULL) == (null_every != 0) && array.offset == (size_t)offset);
    CUSHIM_TRY(cushim_buffer_download(array.values, ours, 4 * (COUNT - 1), &last, sizeof last));
    EXPECT(last == COUNT - 1 + 1000);
    /* Nobody else has this array, so it may be changed in place. */
    CUSHIM_TRY(add_late(ours, values, 10, COUNT));
    CUSHIM_TRY(cushim_arrow_export(&array, ours, &returned, &schema));
    ArrowSchemaRelease(&given_schema);
    EXPECT(returned.array.buffers[0] == validity && returned.array.buffers[1] == values);

    CUSHIM_TRY(copy(&returned, &schema, consumer, ArrowDeviceCpu(), &host));
    EXPECT(releases == 0);
    ArrowArrayRelease(&returned.array);
    EXPECT(releases == 1 && returned.array.release == NULL);
    CUSHIM_TRY(verify(&host.array, &schema, null_every, offset));
    ArrowArrayRelease(&host.array);
    ArrowSchemaRelease(&schema);
    return 0;
}

int main(int argc, char **argv) {
    static const int cases[][2] = {{0, 0}, {7, 0}, {7, 13}};
    const char *ptx = argc > 1 ? argv[1] : "kernels/kernels.ptx";
    cushim_context *context;
    cushim_module *module;
    int failed = 0;
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_stream_create(context, &producer));
    CUSHIM_TRY(cushim_stream_create(context, &ours));
    CUSHIM_TRY(cushim_stream_create(context, &consumer));
    CUSHIM_TRY(cushim_module_load_file(context, ptx, &module));
    CUSHIM_TRY(cushim_module_kernel_untyped(module, "spin", &spin));
    CUSHIM_TRY(cushim_module_kernel_untyped(module, "add", &add));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int status = 0;
        for (int round = 0; round < ROUNDS && !status; round++) {
            status = round_trip(cases[i][0], cases[i][1]);
        }
        printf("%s nanoarrow %s, %s, offset %d\n", status ? "FAILED" : "ok    ", NANOARROW_VERSION,
               cases[i][0] ? "with nulls" : "no nulls", cases[i][1]);
        failed |= status != 0;
    }
    return failed || cushim_kernel_destroy(spin) || cushim_kernel_destroy(add) ||
           cushim_module_destroy(module) || cushim_stream_destroy(producer) ||
           cushim_stream_destroy(ours) || cushim_stream_destroy(consumer) ||
           cushim_context_destroy(context);
}
