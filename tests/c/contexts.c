/* Devices and contexts. */
#include "fixture.h"

TEST(device_describes_itself) {
    enum { WARP_SIZE = 10, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
    char text[CUSHIM_DEVICE_TEXT_SIZE], small[2] = "x";
    int count, major, minor, value;
    size_t total, free_now;
    cushim_uuid uuid, zero = {{0}};
    bool yes;
    OK(cushim_device_count(&count));
    INVALID("there is no device", cushim_device_uuid(count, &uuid));
    OK(cushim_device_name(0, sizeof text, text));
    EQUAL(!strstr(text, "fake"), runner_on_gpu());
    INVALID("`capacity` is", cushim_device_name(0, strlen(text), small));
    EQUAL(small[0], 'x');
    OK(cushim_device_pci_bus_id(0, sizeof text, text));
    HAS(text, ":");
    OK(cushim_device_uuid(0, &uuid));
    EXPECT(memcmp(&uuid, &zero, sizeof uuid));
    OK(cushim_device_compute_capability(0, &major, &minor));
    OK(cushim_device_attribute(0, CAPABILITY_MAJOR, &value));
    EQUAL(major, value);
    OK(cushim_device_attribute(0, CAPABILITY_MINOR, &value));
    EQUAL(minor, value);
    OK(cushim_device_attribute(0, WARP_SIZE, &value));
    EQUAL(value, 32);
    FAILS(1, "no device attribute 99999", cushim_device_attribute(0, 99999, &value));
    OK(cushim_device_total_memory(0, &total));
    OK(cushim_device_free_memory(0, &free_now));
    EXPECT(0 < free_now && free_now <= total);

    const int attributes[] = {[CUSHIM_FEATURE_POOLS] = 115, [CUSHIM_FEATURE_MANAGED_MEMORY] = 83,
        [CUSHIM_FEATURE_CONCURRENT_MANAGED_ACCESS] = 89, [CUSHIM_FEATURE_READ_ONLY_REGISTRATION] = 113,
        [CUSHIM_FEATURE_PAGEABLE_MEMORY_ACCESS] = 88, [CUSHIM_FEATURE_COOPERATIVE_LAUNCH] = 95,
        [CUSHIM_FEATURE_CLUSTER_LAUNCH] = 120};
    for (int feature = 1; feature < (int)LENGTH(attributes); feature++) {
        OK(cushim_device_supports(0, feature, &yes));
        OK(cushim_device_attribute(0, attributes[feature], &value));
        EQUAL(yes, value);
    }
    INVALID("`feature` is 0, which is none of the CUSHIM_FEATURE_*", cushim_device_supports(0, 0, &yes));
}

TEST(primary_context_lives_as_long_as_its_references) {
    enum { BLOCKING_SYNC = 4 };
    cushim_context_state state = CUSHIM_INIT(cushim_context_state);
    cushim_context *context, *copy, *borrowed;
    OK(cushim_device_set_primary_context_flags(0, BLOCKING_SYNC));
    OK(cushim_device_primary_context(0, &context));
    OK(cushim_context_clone(context, &copy));
    OK(cushim_context_borrow(cushim_context_raw(context), &borrowed));
    EXPECT(cushim_context_equals(copy, borrowed) && cushim_context_device(copy) == 0);
    OK(cushim_context_destroy(context));
    OK(cushim_context_destroy(copy));
    OK(cushim_device_primary_context_state(0, &state));
    EXPECT(state.active && state.flags & BLOCKING_SYNC);
    OK(cushim_context_destroy(borrowed));
    OK(cushim_device_primary_context_state(0, &state));
    EQUAL(state.active, 0);
}

static void *pop_elsewhere(void *guard) {
    INVALID("another thread", cushim_context_guard_pop(guard));
    return NULL;
}

TEST(only_push_and_bind_make_a_context_current) {
    gpu g = gpu_open(0);
    cushim_context_guard *guard;
    bool current;
    OK(cushim_context_is_current(g.context, &current));
    EXPECT(!current && !current_context());
    OK(cushim_context_push(g.context, &guard));
    on_thread(pop_elsewhere, guard);
    EXPECT(current_context() == cushim_context_raw(g.context));
    OK(cushim_context_guard_pop(guard));
    EXPECT(!current_context());
    OK(cushim_context_bind(g.context));
    OK(cushim_context_is_current(g.context, &current));
    EXPECT(current);
    gpu_close(&g);
}

typedef struct shared { gpu g; cushim_buffer *data; size_t index; } shared;

static void *work_under_a_foreign_context(void *argument) {
    shared *s = argument;
    DRIVER(cuCtxCreate_v2, struct CUctx_st **, unsigned, int);
    DRIVER(cuCtxDestroy, struct CUctx_st *);
    struct CUctx_st *foreign = NULL;
    if (s->index == 0) OK(cuCtxCreate_v2(&foreign, 0, 0));
    cushim_stream *stream;
    OK((s->index % 2 ? cushim_stream_create : cushim_stream_per_thread)(s->g.context, &stream));
    cushim_buffer *own = number(&s->g, 0);
    for (int i = 0; i < 50; i++) OK(add_on(&s->g, stream, own, (uint32_t)s->index + 1));
    OK(cushim_stream_copy(stream, s->data, 4 * s->index, own, 0, 4));
    INVALID("past the end", cushim_stream_copy(stream, s->data, 16, own, 0, 4));
    OK(cushim_buffer_destroy(own));
    OK(cushim_stream_destroy(stream));
    EXPECT(current_context() == foreign);
    if (foreign) OK(cuCtxDestroy(foreign));
    return NULL;
}

static void *close_elsewhere(void *g) { return gpu_close(g), NULL; }

TEST(threads_share_objects_and_keep_their_own_current_context) {
    gpu g = gpu_open(0);
    cushim_buffer *data;
    pthread_t threads[4];
    shared each[4];
    uint32_t found[4];
    OK(cushim_buffer_device(g.context, sizeof found, &data));
    for (size_t i = 0; i < 4; i++) {
        each[i] = (shared){g, data, i};
        OK(pthread_create(&threads[i], NULL, work_under_a_foreign_context, &each[i]));
    }
    for (size_t i = 0; i < 4; i++) OK(pthread_join(threads[i], NULL));
    OK(cushim_buffer_download(data, g.stream, 0, found, sizeof found));
    for (size_t i = 0; i < 4; i++) EQUAL(found[i], 50 * (i + 1));
    on_thread(close_elsewhere, &g);
    OK(cushim_buffer_destroy(data));
}

TEST(limit_is_set_and_an_unknown_one_is_named) {
    enum { STACK_SIZE = 0 };
    cushim_context *context;
    size_t before, given, found;
    OK(cushim_device_primary_context(0, &context));
    OK(cushim_context_limit(context, STACK_SIZE, &before));
    OK(cushim_context_set_limit(context, STACK_SIZE, before + 1, &given));
    OK(cushim_context_limit(context, STACK_SIZE, &found));
    EXPECT(given > before);
    EQUAL(found, given);
    FAILS(1, "has no limit 999", cushim_context_limit(context, 999, &found));
    FAILS(1, "can't set limit 999 to 7", cushim_context_set_limit(context, 999, 7, &found));
    EQUAL(found, given);
    OK(cushim_context_destroy(context));
}
