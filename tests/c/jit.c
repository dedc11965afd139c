/* Compiling and linking. tests/jit/results.rs explains the numbers. */
#include "fixture.h"

static const char *cache;

static gpu open_with_cache(void) {
    cache = runner_new_folder();
    return gpu_open(0);
}

/* Gives how many files the cache had. */
static int close_with_cache(gpu *g) {
    const int files = runner_remove_cache(cache);
    gpu_close(g);
    return files;
}

/* A program that is one of the files in kernels/jit. */
static cushim_program *program_of(const char *file) {
    cushim_program *program;
    char source[64];
    snprintf(source, sizeof source, "#include <%s>", file);
    OK(cushim_program_create("main.cu", source, &program));
    OK(cushim_program_include_dir(program, "kernels/jit"));
    OK(cushim_program_cache_dir(program, cache));
    return program;
}

/* Loads and destroys `compiled`, which the second round must have taken from the cache. */
static cushim_module *load(const gpu *g, cushim_compiled *compiled, int round) {
    cushim_module *module;
    const char *reason = cushim_compiled_why_not_cached(compiled);
    HAS(reason ? reason : "it is cached", "it is cached");
    EQUAL(cushim_compiled_is_from_cache(compiled), round);
    OK(cushim_compiled_load(compiled, g->context, &module));
    OK(cushim_compiled_destroy(compiled));
    return module;
}

TEST_IN(with_compilers, templated_half_precision_kernel_is_right_cold_and_cached) {
    enum { N = 1001 };
    gpu g = open_with_cache();
    cushim_program *program = program_of("scale_add.cu");
    OK(cushim_program_instantiate(program, "scale_add<__half, 4>"));
    for (int round = 0; round < 2; round++) {
        cushim_compiled *compiled;
        cushim_kernel *kernel;
        cushim_buffer *x, *y;
        uint16_t bits[N];
        OK(cushim_program_compile_for(program, g.context, &compiled));
        cushim_module *module = load(&g, compiled, round);
        OK(cushim_module_kernel(module, "scale_add<__half, 4>", CUSHIM_SIZES(float, void *, void *, unsigned), &kernel));
        for (int i = 0; i < N; i++) bits[i] = (uint16_t)(0x6400 + i % 200);
        OK(cushim_buffer_from_slice(g.stream, bits, sizeof bits, &x));
        for (int i = 0; i < N; i++) bits[i] = (uint16_t)(0x6400 + 2 * (i % 7));
        OK(cushim_buffer_from_slice(g.stream, bits, sizeof bits, &y));

        float a = 2;
        void *x_ptr = cushim_buffer_ptr(x), *y_ptr = cushim_buffer_ptr(y);
        unsigned n = N;
        cushim_launch_config config = {{2, 1, 1}, {128, 1, 1}, 0};
        OK(CUSHIM_LAUNCH(kernel, g.stream, &config, a, x_ptr, y_ptr, n));
        OK(cushim_buffer_download(y, g.stream, 0, bits, sizeof bits));
        for (int i = 0; i < N; i++) EQUAL(bits[i], 0x6a00 + i % 200 + i % 7);
        OK(cushim_buffer_destroy(x) | cushim_buffer_destroy(y));
        OK(cushim_kernel_destroy(kernel) | cushim_module_destroy(module));
    }
    OK(cushim_program_destroy(program));
    close_with_cache(&g);
}

/* Runs the module's `apply` on 14, and destroys the module. */
static uint32_t applied(const gpu *g, cushim_module *module) {
    cushim_kernel *apply;
    cushim_buffer *data = number(g, 14);
    void *ptr = cushim_buffer_ptr(data);
    unsigned n = 1;
    cushim_launch_config config = cushim_launch_config_for_elements(n, 32);
    OK(cushim_module_kernel(module, "apply", CUSHIM_SIZES(void *, unsigned), &apply));
    OK(CUSHIM_LAUNCH(apply, g->stream, &config, ptr, n));
    uint32_t result = first(g, data);
    OK(cushim_buffer_destroy(data) | cushim_kernel_destroy(apply) | cushim_module_destroy(module));
    return result;
}

TEST_IN(with_compilers, linked_pair_is_right_cold_and_cached) {
    gpu g = open_with_cache();
    cushim_linker *linker;
    cushim_compiled *compiled;
    OK(cushim_linker_create(&linker));
    OK(cushim_linker_cache_dir(linker, cache));
    for (int part = 0; part < 2; part++) {
        cushim_program *program = program_of(part ? "step.cu" : "apply.cu");
        OK(cushim_program_output(program, CUSHIM_OUTPUT_RELOCATABLE));
        OK(cushim_program_compile_for(program, g.context, &compiled));
        OK(cushim_linker_add(linker, compiled));
        OK(cushim_compiled_destroy(compiled) | cushim_program_destroy(program));
        if (!part) FAILS(CUSHIM_ERROR_NVJITLINK, "did not link", cushim_linker_link_for(linker, g.context, &compiled));
    }
    for (int round = 0; round < 2; round++) {
        OK(cushim_linker_link_for(linker, g.context, &compiled));
        EQUAL(applied(&g, load(&g, compiled, round)), 43);
    }
    OK(cushim_linker_destroy(linker));
    close_with_cache(&g);
}

TEST_IN(with_compilers, tensor_map_kernel_is_right_cold_and_cached) {
    static uint32_t numbers[12 * 256];
    const uint64_t sizes[] = {100, 20};
    const uint32_t tile[] = {32, 8};
    const cushim_tensor_layout layout = {CUSHIM_TENSOR_ELEMENT_U32, sizes, 2, NULL, 0};
    gpu g = open_with_cache();
    cushim_program *program = program_of("load_tiles.cu");
    for (int round = 0; round < 2; round++) {
        cushim_compiled *compiled;
        cushim_kernel *kernel;
        cushim_buffer *matrix, *out;
        cushim_tensor_map map;
        OK(cushim_program_compile_for(program, g.context, &compiled));
        cushim_module *module = load(&g, compiled, round);
        OK(cushim_module_kernel(module, "load_tiles", CUSHIM_SIZES(cushim_tensor_map, void *), &kernel));
        for (uint32_t i = 0; i < LENGTH(numbers); i++) numbers[i] = i + 1;
        OK(cushim_buffer_from_slice(g.stream, numbers, 100 * 20 * sizeof *numbers, &matrix));
        OK(cushim_buffer_from_slice(g.stream, numbers, sizeof numbers, &out));
        OK(cushim_tensor_map_tiled(g.context, cushim_buffer_ptr(matrix), &layout, tile, 2, NULL, &map));

        void *ptr = cushim_buffer_ptr(out);
        cushim_launch_config config = {{4, 3, 1}, {32, 8, 1}, 0};
        OK(CUSHIM_LAUNCH(kernel, g.stream, &config, map, ptr));
        OK(cushim_buffer_download(out, g.stream, 0, numbers, sizeof numbers));
        for (uint32_t i = 0; i < LENGTH(numbers); i++) {
            uint32_t column = i / 256 % 4 * 32 + i % 32, row = i / 1024 * 8 + i % 256 / 32;
            EQUAL(numbers[i], column < 100 && row < 20 ? row * 100 + column + 1 : 0);
        }
        OK(cushim_buffer_destroy(matrix) | cushim_buffer_destroy(out));
        OK(cushim_kernel_destroy(kernel) | cushim_module_destroy(module));
    }
    OK(cushim_program_destroy(program));
    close_with_cache(&g);
}

TEST_IN(with_compilers, one_call_gives_a_module_or_the_log) {
    gpu g = open_with_cache();
    cushim_module *module;
    EQUAL(set_variable("CUSHIM_CACHE_DIR", cache), 0);
    FAILS(CUSHIM_ERROR_NVRTC, "kernel.cu(2): error", cushim_jit_load(g.context, "\nnonsense", &module));
    OK(cushim_jit_load(g.context, "#include \"kernels/jit/step.cu\"\n#include \"kernels/jit/apply.cu\"", &module));
    EQUAL(applied(&g, module), 43);
    EQUAL(close_with_cache(&g), 2); /* an entry, and the tally */
}

TEST(bad_target_or_output_is_refused_before_a_compiler_is_needed) {
    cushim_program *program;
    cushim_compiled *compiled;
    OK(cushim_program_create("a.cu", "", &program));
    INVALID("\"hopper\" is not a target", cushim_program_compile(program, "hopper", &compiled));
    INVALID("CUSHIM_OUTPUT", cushim_program_output(program, 3));
    OK(cushim_program_destroy(program));
}
