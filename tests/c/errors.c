#include "fixture.h"

TEST(library_and_header_agree_on_the_version) {
    uint32_t driver;
    EQUAL(cushim_version(), CUSHIM_VERSION);
    OK(cushim_driver_version(&driver));
    EXPECT(driver >= 12000);
}

TEST(statuses_have_names) {
    HAS(cushim_status_name(0), "CUSHIM_SUCCESS");
    HAS(cushim_status_name(CUSHIM_ERROR_RESET), "CUSHIM_ERROR_RESET");
    HAS(cushim_status_name(ILLEGAL_ADDRESS), "CUDA_ERROR_ILLEGAL_ADDRESS");
    HAS(cushim_status_name(-77), "unknown status");
    HAS(cushim_status_name(123456), "unknown status");
}

TEST(text_names_the_c_function_and_has_the_drivers_log) {
    gpu g = gpu_open(0);
    cushim_launch_config config = {{1, 1, 1}, {2048, 1, 1}, 0};
    uint64_t zero = 0;
    uint32_t driver;
    FAILS(1, "cushim_kernel_launch: cuLaunchKernel: kernel \"spin\": the block's x is 2048",
          CUSHIM_LAUNCH(g.spin, g.stream, &config, zero));
    OK(cushim_driver_version(&driver));
    if (driver >= 12090) HAS(cushim_error_message(), "the driver's log says");
    EXPECT(!strstr(cushim_error_message(), ".rs") && !cushim_error_is_fatal());
    gpu_close(&g);
}

static void *fail_differently(void *unused) {
    EXPECT(!*cushim_error_message() && !cushim_error_code());
    INVALID("cushim_event_query", cushim_event_query(NULL, NULL));
    return unused;
}

TEST(text_is_per_thread_and_outlasts_successes) {
    INVALID("cushim_stream_synchronize", cushim_stream_synchronize(NULL));
    on_thread(fail_differently, NULL);
    OK(cushim_init());
    HAS(cushim_error_message(), "cushim_stream_synchronize");
}

static void set_long_text(void) {
    char text[5000] = "";
    while (strlen(text) < 4000) strcat(text, "\xc3\xa9");
    EQUAL(cushim_error_set(ILLEGAL_ADDRESS, strcat(text, "the end")), ILLEGAL_ADDRESS);
    EXPECT(cushim_error_is_fatal());
}

/* glibc runs these after the destructors of Rust's and C++'s thread-locals, and MinGW before. */
static void in_teardown(void *ran) {
    HAS(cushim_error_message(), "\xc3\xa9");
    set_long_text();
#ifdef _WIN32
    HAS(cushim_error_message(), "\xc3\xa9the end");
#else
    HAS(cushim_error_message(), "\xc3\xa9 [cut short]");
#endif
    INVALID("cushim_stream_synchronize: `stream` is null", cushim_stream_synchronize(NULL));
    *(bool *)ran = true;
}

static void *fail_then_end(void *ran) {
    pthread_key_t key;
    set_long_text();
    HAS(cushim_error_message(), "the end");
    OK(pthread_key_create(&key, in_teardown));
    OK(pthread_setspecific(key, ran));
    return NULL;
}

TEST(text_of_any_length_survives_thread_teardown) {
    bool ran = false;
    on_thread(fail_then_end, &ran);
    EXPECT(ran);
}

static void print_text(void) { fputs(cushim_error_message(), stderr); }

static void fail_then_exit(void *unused) {
    (void)unused;
    atexit(print_text);
    set_long_text();
    cushim_barrier_create(NULL, NULL);
    exit(0);
}

TEST(text_survives_into_atexit) {
    char said[1024];
    EQUAL(in_child(fail_then_exit, NULL, said), 0);
    HAS(said, "cushim_barrier_create: `out` is null");
}

TEST(driver_symbol_gives_a_callable_function_or_says_why_not) {
    int raw;
    uint32_t version;
    void *address = &raw;
    DRIVER(cuDriverGetVersion, int *);
    OK(cuDriverGetVersion(&raw));
    OK(cushim_driver_version(&version));
    EQUAL(raw, version);
    EXPECT(cushim_driver_symbol("cuNoSuchThing", &address) > 0 && address == &raw);
    HAS(cushim_error_message(), "cuNoSuchThing");
    INVALID("not UTF-8", cushim_driver_symbol("\xff", &address));
}

static void check_then_carry_on(void *unused) {
    (void)unused;
    CUSHIM_CHECK(cushim_stream_destroy(NULL));
    fprintf(stderr, "expect errors.c:%d\n", __LINE__ + 1);
    CUSHIM_CHECK(cushim_stream_wait(NULL, NULL));
    fputs("carried on", stderr);
}

TEST(check_prints_the_call_and_its_place_and_exits) {
    char said[1024], place[100];
    int line;
    EQUAL(in_child(check_then_carry_on, NULL, said), EXIT_FAILURE);
    EQUAL(sscanf(said, "expect errors.c:%d", &line), 1);
    sprintf(place, "errors.c:%d: cushim_stream_wait(NULL, NULL) failed", line);
    HAS(said, place);
    HAS(said, "`stream` is null");
    EXPECT(!strstr(said, "carried on"));
}
