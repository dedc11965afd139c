/* Images, modules and launches. */
#include "fixture.h"

#define HEAD(target) ".version 7.0\n.target " target "\n.address_size 64\n"

static bool lists(const cushim_names *names, const char *name) {
    for (size_t i = 0; i < cushim_names_len(names); i++)
        if (!strcmp(cushim_names_get(names, i), name)) return true;
    return false;
}

TEST(image_tells_what_it_holds_and_where_it_runs) {
    static const char ptx[] = HEAD("sm_80") ".visible .entry idle() { ret; }";
    cushim_image_entry_info entry = CUSHIM_INIT(cushim_image_entry_info);
    cushim_image *image;
    cushim_names *names;
    int runs;
    OK(cushim_image_parse(ptx, sizeof ptx, &image));
    EXPECT(cushim_image_format(image) == CUSHIM_FORMAT_PTX && cushim_image_entries(image) == 1);
    OK(cushim_image_entry(image, 0, &entry));
    HAS(entry.target, "compute_80");
    EXPECT(entry.code == CUSHIM_CODE_PTX && entry.major == 8 && entry.minor == 0);
    EXPECT(entry.ptx_major == 7 && entry.ptx_minor == 0 && !entry.is_compressed);
    INVALID("has 1 entries", cushim_image_entry(image, 1, &entry));
    for (int major = 7; major <= 8; major++) {
        OK(cushim_image_entry_runs_on(image, 0, major, 5, 0, &runs));
        EQUAL(runs, major == 8);
    }
    OK(cushim_image_check(image, 9, 0, 13000));
    FAILS(CUSHIM_ERROR_IMAGE_MISMATCH, "-gencode arch=compute_75,code=sm_75", cushim_image_check(image, 7, 5, 0));
    INVALID("not a compute capability", cushim_image_check(image, -1, 0, 0));
    OK(cushim_image_kernel_names(image, &names));
    OK(cushim_image_destroy(image));
    EXPECT(lists(names, "idle") && !cushim_names_get(names, 1));
    HAS(cushim_error_message(), "there are 1 names");
    OK(cushim_names_destroy(names));
    FAILS(CUSHIM_ERROR_BAD_IMAGE, "truncated", cushim_image_parse("\177ELF\2\1\1", 7, &image));
}

TEST(bad_images_are_refused_at_load_with_the_cause) {
    static const char source[] = "__global__ void idle() {}";
    static const char future[] = HEAD("sm_990") ".visible .entry idle() { ret; }";
    gpu g = gpu_open(0);
    cushim_module *module;
    FAILS(CUSHIM_ERROR_BAD_IMAGE, "empty", cushim_module_load(g.context, NULL, 0, &module));
    FAILS(CUSHIM_ERROR_BAD_IMAGE, "C++", cushim_module_load(g.context, source, sizeof source, &module));
    FAILS(CUSHIM_ERROR_IMAGE_MISMATCH, "-gencode", cushim_module_load(g.context, future, sizeof future, &module));
    FAILS(CUSHIM_ERROR_IO, "can't read no/such", cushim_module_load_file(g.context, "no/such.ptx", &module));
#ifdef _WIN32
    INVALID("not UTF-8", cushim_module_load_file(g.context, "no/such\xff.ptx", &module));
#else
    FAILS(CUSHIM_ERROR_IO, "can't read no/such", cushim_module_load_file(g.context, "no/such\xff.ptx", &module));
#endif
    gpu_close(&g);
}

TEST(module_from_a_file_gives_its_kernels_and_variables) {
    static const char ptx[] = HEAD("sm_52") ".visible .global .u32 counter = 41;\n.visible .entry idle() { ret; }\n";
    char path[PATH_SIZE];
    EXPECT(write_temporary_file(path, ptx));
    gpu g = gpu_open(0);
    cushim_module *module;
    cushim_names *names;
    cushim_buffer *counter;
    OK(cushim_module_load_file(g.context, path, &module));
    OK(remove_file(path));
    OK(cushim_module_kernel_names(module, &names));
    EXPECT(cushim_names_len(names) == 1 && lists(names, "idle"));
    FAILS(CUSHIM_ERROR_SIGNATURE, "has 4 bytes, and 8", cushim_module_global(module, "counter", 8, &counter));
    FAILS(NOT_FOUND, "no variable", cushim_module_global(module, "count", 4, &counter));
    OK(cushim_module_global(module, "counter", 4, &counter));
    OK(cushim_module_destroy(module));
    OK(add_on(&g, g.stream, counter, 1));
    EQUAL(first(&g, counter), 42);
    OK(cushim_buffer_destroy(counter) | cushim_names_destroy(names));
    gpu_close(&g);
}

TEST(lookup_checks_the_name_and_each_size) {
    gpu g = gpu_open(0);
    cushim_kernel *kernel, *declared;
    const size_t *sizes;
    size_t count;
    FAILS(NOT_FOUND, "\"saxpy\"", cushim_module_kernel_untyped(g.module, "saxpi", &kernel));
    FAILS(CUSHIM_ERROR_SIGNATURE, "takes 3 arguments, and 0", cushim_module_kernel(g.module, "add", NULL, 0, &kernel));
    FAILS(CUSHIM_ERROR_SIGNATURE, "argument 2 of kernel \"add\" (counting from 0) has 4 bytes, and 8",
          cushim_module_kernel(g.module, "add", CUSHIM_SIZES(int *, int, size_t), &kernel));
    OK(cushim_module_kernel_untyped(g.module, "add", &kernel));
    FAILS(CUSHIM_ERROR_SIGNATURE, "and 1 were", cushim_kernel_declare(kernel, CUSHIM_SIZES(int), &declared));
    OK(cushim_kernel_declare(kernel, CUSHIM_SIZES(int *, int, unsigned), &declared));
    EQUAL(strcmp(cushim_kernel_name(declared), "add"), 0);
    OK(cushim_kernel_argument_sizes(declared, &sizes, &count));
    EXPECT(count == 3 && sizes[0] == 8 && sizes[1] == 4 && sizes[2] == 4);
    cushim_launch_config config = cushim_launch_config_for_elements(0, 32);
    FAILS(CUSHIM_ERROR_SIGNATURE, "and 1 were", CUSHIM_LAUNCH(kernel, g.stream, &config, count));
    OK(cushim_kernel_destroy(kernel) | cushim_kernel_destroy(declared));
    gpu_close(&g);
}

TEST(configuration_reaches_the_kernel_with_and_without_options) {
    enum { MAX_DYNAMIC_SHARED = 8 };
    gpu g = gpu_open(0);
    cushim_launch_config config = {{2, 3, 4}, {5, 6, 7}, 60000}, seen;
    cushim_launch_options options = CUSHIM_INIT(cushim_launch_options);
    cushim_kernel *geometry;
    cushim_buffer *out;
    int limit;
    OK(cushim_module_kernel(g.module, "geometry", CUSHIM_SIZES(void *), &geometry));
    OK(cushim_buffer_device(g.context, sizeof seen, &out));
    void *at = cushim_buffer_ptr(out);
    FAILS(1, "asks for 60000 bytes", CUSHIM_LAUNCH(geometry, g.stream, &config, at));
    OK(cushim_kernel_set_attribute(geometry, MAX_DYNAMIC_SHARED, 50000));
    OK(cushim_kernel_attribute(geometry, MAX_DYNAMIC_SHARED, &limit));
    EQUAL(limit, 50000);
    OK(cushim_kernel_set_max_shared_bytes(geometry, 61000));
    options.cooperative = 1, options.priority = -1;
    for (int way = 0; way < 3; way++, config.shared_bytes++) {
        OK(way ? cushim_kernel_launch_with(geometry, g.stream, &config, way == 1 ? NULL : &options, CUSHIM_ARGS(at))
               : CUSHIM_LAUNCH(geometry, g.stream, &config, at));
        OK(cushim_buffer_download(out, g.stream, 0, &seen, sizeof seen));
        EQUAL(memcmp(&seen, &config, sizeof seen), 0);
    }
    config.grid.x = 100000;
    EXPECT(cushim_kernel_launch_with(geometry, g.stream, &config, &options, CUSHIM_ARGS(at)) > 0);
    HAS(cushim_error_message(), "the cooperative grid has 1200000 blocks");
    options.cooperative = 0, options.cluster = (cushim_dim3){1, 2, 1};
    EXPECT(cushim_kernel_launch_with(geometry, g.stream, &config, &options, CUSHIM_ARGS(at)) > 0);
    HAS(cushim_error_message(), "cluster");
    OK(cushim_kernel_destroy(geometry) | cushim_buffer_destroy(out));
    gpu_close(&g);
}

TEST(structs_and_long_and_empty_lists_are_passed) {
    gpu g = gpu_open(0);
    cushim_launch_config one = cushim_launch_config_for_elements(1, 1);
    cushim_kernel *ends, *empty0, *empty16;
    cushim_buffer *out = number(&g, 0);
    struct big { uint32_t word[32]; } big = {{[0] = 20, [31] = 300}};
    const uint32_t n = 1;
    void *at = cushim_buffer_ptr(out);
    OK(cushim_module_kernel(g.module, "ends", CUSHIM_SIZES(int, struct big, void *), &ends));
    OK(cushim_module_kernel(g.module, "empty0", NULL, 0, &empty0));
    OK(cushim_module_kernel_untyped(g.module, "empty16", &empty16));
    OK(cushim_kernel_launch(empty0, g.stream, &one, NULL, 0));
    OK(CUSHIM_LAUNCH(empty16, g.stream, &one, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n));
    OK(CUSHIM_LAUNCH(ends, g.stream, &one, n, big, at));
    EQUAL(first(&g, out), 321);
    OK(cushim_kernel_destroy(ends) | cushim_kernel_destroy(empty0) | cushim_kernel_destroy(empty16));
    OK(cushim_buffer_destroy(out));
    gpu_close(&g);
}

TEST(best_occupancy_fills_every_multiprocessor) {
    enum { MULTIPROCESSORS = 16 };
    gpu g = gpu_open(0);
    uint32_t grid, block, each;
    int count;
    OK(cushim_kernel_best_occupancy(g.add, 0, &grid, &block));
    OK(cushim_kernel_max_active_blocks(g.add, block, 0, &each));
    OK(cushim_device_attribute(0, MULTIPROCESSORS, &count));
    EXPECT(block && block % 32 == 0);
    EQUAL(grid, each * count);
    gpu_close(&g);
}

TEST(cluster_occupancy_follows_the_clusters_size) {
    gpu g = gpu_open(0);
    cushim_launch_config config = {{8, 1, 1}, {1024, 1, 1}, 0};
    cushim_launch_options options = CUSHIM_INIT(cushim_launch_options);
    uint32_t most, large, small;
    INVALID("no cluster size", cushim_kernel_max_active_clusters(g.add, &config, NULL, &small));
    OK(cushim_kernel_max_cluster_size(g.add, &config, &most));
    EQUAL(most, 8);
    options.cluster = (cushim_dim3){most, 1, 1};
    OK(cushim_kernel_max_active_clusters(g.add, &config, &options, &large));
    options.cluster.x = 2;
    OK(cushim_kernel_max_active_clusters(g.add, &config, &options, &small));
    EXPECT(0 < large && large < small);
    gpu_close(&g);
}

TEST(cache_configuration_is_set_and_an_unknown_one_is_refused) {
    gpu g = gpu_open(0);
    int found;
    OK(cushim_kernel_set_cache_config(g.add, CUSHIM_CACHE_CONFIG_PREFER_L1));
    INVALID("CUSHIM_CACHE_CONFIG", cushim_kernel_set_cache_config(g.add, 4));
    INVALID("CUSHIM_CACHE_CONFIG", cushim_context_set_cache_config(g.context, -1));
    for (int config = CUSHIM_CACHE_CONFIG_PREFER_EQUAL; config >= 0; config--) {
        OK(cushim_context_set_cache_config(g.context, config));
        OK(cushim_context_cache_config(g.context, &found));
        EQUAL(found, config);
    }
    gpu_close(&g);
}
