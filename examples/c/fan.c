/* Four kernels on four streams, each followed by a download. Four more kernels, on four other
 * streams, start once the first four are done, while the downloads run. The host never waits.
 *
 * The downloads go to pinned memory. A copy to pageable memory may block the host until it is done.
 * Usage: fan [kernels.ptx] */
#include <cuda_shim.h>
#include <string.h>

enum { LANES = 4 };
enum { COMPUTED, STARTED, FINISHED, DOWNLOADED, MARKS };

static cushim_context *context;
static cushim_module *module;
static cushim_kernel *spin, *add, *mix;
static cushim_barrier *barrier;
static cushim_stream *first[LANES], *second[LANES];
static cushim_buffer *data[LANES], *host[LANES], *result[LANES];
static cushim_event *zero, *marks[LANES][MARKS];

static int prepare(const char *ptx, size_t size) {
    cushim_event_options timed = CUSHIM_INIT(cushim_event_options);
    timed.timing = 1;
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_module_load_file(context, ptx, &module));
    CUSHIM_TRY(cushim_module_kernel(module, "spin", CUSHIM_SIZES(uint64_t), &spin));
    CUSHIM_TRY(cushim_module_kernel(module, "add", CUSHIM_SIZES(void *, int, unsigned), &add));
    CUSHIM_TRY(cushim_module_kernel(module, "mix", CUSHIM_SIZES(void *, void *, int, int), &mix));
    CUSHIM_TRY(cushim_barrier_create(context, &barrier));
    CUSHIM_TRY(cushim_event_with_options(context, &timed, &zero));
    for (int i = 0; i < LANES; i++) {
        const unsigned nothing = 0;
        CUSHIM_TRY(cushim_stream_create(context, &first[i]));
        CUSHIM_TRY(cushim_stream_create(context, &second[i]));
        CUSHIM_TRY(cushim_buffer_device(context, size, &data[i]));
        CUSHIM_TRY(cushim_stream_fill(first[i], data[i], 0, size, 0));
        CUSHIM_TRY(cushim_buffer_pinned(context, size, &host[i]));
        CUSHIM_TRY(cushim_buffer_from_slice(second[i], &nothing, sizeof nothing, &result[i]));
        for (int mark = 0; mark < MARKS; mark++)
            CUSHIM_TRY(cushim_event_with_options(context, &timed, &marks[i][mark]));
    }
    return 0;
}

static int queue(unsigned n) {
    const cushim_launch_config one = {{1, 1, 1}, {1, 1, 1}, 0};
    const cushim_launch_config all = cushim_launch_config_for_elements(n, 256);
    CUSHIM_TRY(cushim_event_record(zero, first[0]));
    for (unsigned i = 0; i < LANES; i++) {
        void *numbers = cushim_buffer_ptr(data[i]);
        unsigned value = i + 1;
        uint64_t nanoseconds = 1000000 * value;
        CUSHIM_TRY(CUSHIM_LAUNCH(spin, first[i], &one, nanoseconds));
        CUSHIM_TRY(CUSHIM_LAUNCH(add, first[i], &all, numbers, value, n));
        CUSHIM_TRY(cushim_event_record(marks[i][COMPUTED], first[i]));
    }
    /* This comes before the downloads are queued, so it waits for the kernels alone. */
    CUSHIM_TRY(cushim_barrier_wait(barrier, second, LANES, first, LANES, NULL, 0));
    for (unsigned i = 0; i < LANES; i++) {
        void *to = cushim_buffer_ptr(result[i]), *from = cushim_buffer_ptr(data[(i + 1) % LANES]);
        unsigned hundred = 100, count = 1;
        CUSHIM_TRY(cushim_event_record(marks[i][STARTED], second[i]));
        CUSHIM_TRY(CUSHIM_LAUNCH(mix, second[i], &one, to, from, hundred, count));
        CUSHIM_TRY(cushim_event_record(marks[i][FINISHED], second[i]));
    }
    for (unsigned i = 0; i < LANES; i++) {
        CUSHIM_TRY(cushim_stream_copy_async(first[i], host[i], 0, data[i], 0, n * sizeof n));
        CUSHIM_TRY(cushim_event_record(marks[i][DOWNLOADED], first[i]));
    }
    return 0;
}

static int verify(unsigned n, bool overlaps) {
    float at[LANES][MARKS], latest[MARKS] = {0};
    unsigned wrong = 0, early = 0, found;
    puts("lane  computed  second started  second finished  downloaded (ms)");
    for (unsigned i = 0; i < LANES; i++) {
        const unsigned *numbers = cushim_buffer_host_data(host[i]);
        CUSHIM_TRY(numbers ? CUSHIM_SUCCESS : cushim_error_code());
        for (unsigned j = 0; j < n; j++) wrong += numbers[j] != i + 1;
        CUSHIM_TRY(cushim_buffer_download(result[i], second[i], 0, &found, sizeof found));
        wrong += found != 100 + (i + 1) % LANES + 1;
        for (int mark = 0; mark < MARKS; mark++) {
            CUSHIM_TRY(cushim_event_elapsed_ms_since(marks[i][mark], zero, &at[i][mark]));
            if (at[i][mark] > latest[mark]) latest[mark] = at[i][mark];
        }
        printf("%4u %9.3f %15.3f %16.3f %11.3f\n", i, at[i][COMPUTED], at[i][STARTED],
               at[i][FINISHED], at[i][DOWNLOADED]);
    }
    for (int i = 0; i < LANES; i++) early += at[i][STARTED] < latest[COMPUTED];
    bool late = overlaps && latest[FINISHED] >= latest[DOWNLOADED];
    printf("%u results are wrong, and %u second kernels started early\n", wrong, early);
    if (late) puts("the second kernels did not overlap the downloads");
    return wrong || early || late;
}

static int run(const char *ptx) {
    char name[CUSHIM_DEVICE_TEXT_SIZE];
    CUSHIM_TRY(cushim_device_name(0, sizeof name, name));
    /* The test driver keeps the order of work, but nothing overlaps there. */
    bool real = !strstr(name, "fake");
    unsigned n = real ? 32 << 20 : 256;
    if (prepare(ptx, n * sizeof n) || queue(n)) return 1;
    CUSHIM_TRY(cushim_context_synchronize(context));
    return verify(n, real);
}

int main(int argc, char **argv) {
    int failed = run(argc > 1 ? argv[1] : "kernels/kernels.ptx");
    for (int i = 0; i < LANES; i++) {
        failed |= CUSHIM_REPORT(cushim_buffer_destroy(data[i]));
        failed |= CUSHIM_REPORT(cushim_buffer_destroy(host[i]));
        failed |= CUSHIM_REPORT(cushim_buffer_destroy(result[i]));
        failed |= CUSHIM_REPORT(cushim_stream_destroy(first[i]));
        failed |= CUSHIM_REPORT(cushim_stream_destroy(second[i]));
        for (int mark = 0; mark < MARKS; mark++)
            failed |= CUSHIM_REPORT(cushim_event_destroy(marks[i][mark]));
    }
    failed |= CUSHIM_REPORT(cushim_event_destroy(zero));
    failed |= CUSHIM_REPORT(cushim_barrier_destroy(barrier));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(spin));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(add));
    failed |= CUSHIM_REPORT(cushim_kernel_destroy(mix));
    failed |= CUSHIM_REPORT(cushim_module_destroy(module));
    failed |= CUSHIM_REPORT(cushim_context_destroy(context));
    return failed != 0;
}
