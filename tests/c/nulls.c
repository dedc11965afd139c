#include "fixture.h"

/* Any struct that carries its size, a handle, an array, or room for a result. */
static void *scratch(void) {
    static union { uint32_t struct_size; uint64_t words[32]; } rooms[8];
    static size_t next;
    size_t i = next++ % LENGTH(rooms);
    memset(&rooms[i], 0, sizeof rooms[i]);
    rooms[i].struct_size = sizeof rooms[i];
    return &rooms[i];
}

static void callback(int status, void *data) { (void)status, (void)data, abort(); }
static void release(void *data) { (void)data, abort(); }
static void function(void *data) { (void)data, abort(); }
static int calls(void *data) { (void)data, abort(); }
static const cushim_rectangle shape = {1, 1, 1, 1};

TEST(every_function_refuses_each_null_by_name) {
    gpu g = gpu_open(0);
    cushim_context *context = g.context;
    cushim_stream *stream = g.stream;
    cushim_module *module = g.module;
    cushim_kernel *kernel = g.spin;
    cushim_green_context *green_context;
    cushim_event *event;
    cushim_barrier *barrier;
    cushim_buffer *buffer;
    cushim_pool *pool;
    cushim_reservation *reservation;
    cushim_physical_memory *physical_memory;
    cushim_mapping *mapping;
    cushim_growing_buffer *growing_buffer;
    cushim_image *image;
    cushim_names *names;
    cushim_library *library;
    cushim_arguments *arguments;
    cushim_program *program;
    cushim_linker *linker;
    cushim_graph *graph;
    cushim_graph_exec *graph_exec;
    cushim_batch *batch;
    OK(cushim_green_context_split(context, &(uint32_t){1}, 1, &green_context));
    OK(cushim_event_create(context, &event));
    OK(cushim_barrier_create(context, &barrier));
    OK(cushim_buffer_device(context, 64, &buffer));
    OK(cushim_pool_create(context, &pool));
    OK(cushim_reservation_create(context, 1, &reservation));
    OK(cushim_physical_memory_create(context, 1, &physical_memory));
    OK(cushim_reservation_map(reservation, 0, physical_memory, CUSHIM_ACCESS_READ_WRITE, &mapping));
    OK(cushim_growing_buffer_create(context, 1, &growing_buffer));
    OK(cushim_image_parse(runner_ptx(), strlen(runner_ptx()), &image));
    OK(cushim_image_kernel_names(image, &names));
    OK(cushim_library_load(runner_ptx(), strlen(runner_ptx()), &library));
    OK(cushim_arguments_create(&arguments));
    OK(cushim_program_create("a.cu", "", &program) | cushim_linker_create(&linker));
    OK(cushim_stream_begin_capture(stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    OK(delay(&g, stream, 0));
    OK(cushim_stream_end_capture(stream, &graph));
    OK(cushim_graph_instantiate(graph, &graph_exec));
    OK(cushim_batch_create(context, &batch));

    int cases = 0;
#define NULL_CASE(function, name, ...)                            \
    cushim_error_set(0, "");                                      \
    (void)function(__VA_ARGS__);                                  \
    HAS(cushim_error_message(), #function ": `" #name "` is null"); \
    EQUAL(cushim_error_code(), CUSHIM_ERROR_INVALID_ARGUMENT);    \
    cases++
#include "null_cases.inc"
    EXPECT(cases > 300);

    OK(cushim_green_context_destroy(green_context));
    OK(cushim_event_destroy(event));
    OK(cushim_barrier_destroy(barrier));
    OK(cushim_buffer_destroy(buffer));
    OK(cushim_pool_destroy(pool));
    OK(cushim_reservation_destroy(reservation));
    OK(cushim_physical_memory_destroy(physical_memory));
    OK(cushim_mapping_destroy(mapping));
    OK(cushim_growing_buffer_destroy(growing_buffer));
    OK(cushim_image_destroy(image));
    OK(cushim_names_destroy(names));
    OK(cushim_library_destroy(library) | cushim_arguments_destroy(arguments));
    OK(cushim_program_destroy(program) | cushim_linker_destroy(linker));
    OK(cushim_graph_destroy(graph));
    OK(cushim_graph_exec_destroy(graph_exec));
    OK(cushim_batch_destroy(batch));
    gpu_close(&g);
}

TEST(destroying_null_succeeds) {
    OK(cushim_context_destroy(NULL) | cushim_context_guard_pop(NULL) | cushim_stream_destroy(NULL));
    OK(cushim_green_context_destroy(NULL));
    OK(cushim_event_destroy(NULL) | cushim_barrier_destroy(NULL) | cushim_buffer_destroy(NULL));
    OK(cushim_reservation_destroy(NULL) | cushim_physical_memory_destroy(NULL));
    OK(cushim_mapping_destroy(NULL) | cushim_growing_buffer_destroy(NULL));
    OK(cushim_pool_destroy(NULL) | cushim_image_destroy(NULL) | cushim_module_destroy(NULL));
    OK(cushim_names_destroy(NULL) | cushim_kernel_destroy(NULL) | cushim_graph_destroy(NULL));
    OK(cushim_library_destroy(NULL) | cushim_arguments_destroy(NULL));
    OK(cushim_program_destroy(NULL) | cushim_linker_destroy(NULL) | cushim_compiled_destroy(NULL));
    OK(cushim_graph_exec_destroy(NULL) | cushim_batch_destroy(NULL));
    EQUAL(cushim_error_code(), 0);
}

TEST(failure_nulls_an_object_and_leaves_a_value) {
    cushim_context *context = scratch();
    int major = 77, minor = 78;
    INVALID("no device -1", cushim_device_primary_context(-1, &context));
    INVALID("no device 9999", cushim_device_compute_capability(9999, &major, &minor));
    EXPECT(!context && major == 77 && minor == 78);
    EXPECT(!cushim_stream_raw(NULL) && !cushim_buffer_len(NULL) && cushim_context_device(NULL) == -1);
}
