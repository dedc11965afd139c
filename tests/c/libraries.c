/* Libraries, other code's CUkernels, and options for the JIT compiler. */
#include "fixture.h"

/* Launches `add` on 40 and 2, destroys it, and gives the result. */
static uint32_t sum(const gpu *g, cushim_kernel *add) {
    gpu with_it = *g;
    cushim_buffer *data = number(g, 40);
    with_it.add = add;
    OK(add_on(&with_it, g->stream, data, 2));
    uint32_t result = first(g, data);
    OK(cushim_buffer_destroy(data) | cushim_kernel_destroy(add));
    return result;
}

TEST(library_gives_a_context_its_module_kernels_and_variables) {
    static const char counting[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .global .u32 counter = 41;\n";
    gpu g = gpu_open(0);
    cushim_library *library;
    cushim_module *module;
    cushim_kernel *kernels[3];
    cushim_buffer *counter;
    FAILS(CUSHIM_ERROR_BAD_IMAGE, "truncated", cushim_library_load("\177ELF\2\1\1", 7, &library));
    OK(cushim_library_load(runner_ptx(), strlen(runner_ptx()), &library));
    FAILS(NOT_FOUND, "\"saxpy\"", cushim_library_kernel_untyped(library, g.context, "saxpi", kernels));
    FAILS(CUSHIM_ERROR_SIGNATURE, "takes 3", cushim_library_kernel(library, g.context, "add", NULL, 0, kernels));
    OK(cushim_library_kernel(library, g.context, "add", CUSHIM_SIZES(int *, int, unsigned), &kernels[0]));
    OK(cushim_library_kernel_untyped(library, g.context, "add", &kernels[1]));
    OK(cushim_library_module(library, g.context, &module));
    OK(cushim_library_destroy(library));
    OK(cushim_module_kernel_untyped(module, "add", &kernels[2]));
    OK(cushim_module_destroy(module));
    for (size_t i = 0; i < LENGTH(kernels); i++) EQUAL(sum(&g, kernels[i]), 42);

    OK(cushim_library_load(counting, sizeof counting, &library));
    OK(cushim_library_global(library, g.context, "counter", 4, &counter));
    OK(cushim_library_destroy(library));
    EQUAL(first(&g, counter), 41);
    OK(cushim_buffer_destroy(counter));
    gpu_close(&g);
}

TEST(library_and_its_kernel_pass_to_and_from_the_driver) {
    gpu g = gpu_open(0);
    cushim_library *library;
    cushim_kernel *add;
    struct CUlib_st *raw;
    struct CUkern_st *kernel;
    DRIVER(cuLibraryGetKernel, struct CUkern_st **, struct CUlib_st *, const char *);
    OK(cushim_library_load(runner_ptx(), strlen(runner_ptx()), &library));
    OK(cushim_library_into_raw(library, &raw));
    OK(cushim_library_borrow(raw, &library));
    EXPECT(cushim_library_raw(library) == raw);
    OK(cushim_library_destroy(library));
    OK(cuLibraryGetKernel(&kernel, raw, "add"));
    OK(cushim_kernel_borrow_from_library(g.context, kernel, &add));
    EQUAL(sum(&g, add), 42);
    OK(cushim_kernel_borrow(g.context, (struct CUfunc_st *)kernel, &add));
    EQUAL(sum(&g, add), 42);
    OK(cushim_library_adopt(raw, &library));
    OK(cushim_library_destroy(library));
    gpu_close(&g);
}

TEST(every_way_of_loading_takes_options) {
    gpu g = gpu_open(0);
    const char *ptx = runner_ptx();
    size_t size = strlen(ptx);
    char path[PATH_SIZE];
    EXPECT(write_temporary_file(path, ptx));
    cushim_load_options options = CUSHIM_INIT(cushim_load_options);
    cushim_module *modules[2];
    cushim_library *libraries[3];
    cushim_kernel *add;
    options.max_registers = 32;
    for (options.optimization_level = 5; options.optimization_level >= 4; options.optimization_level--) {
        int status = options.optimization_level == 5 ? CUSHIM_ERROR_INVALID_ARGUMENT : 0;
        const char *words = status ? "level is 5" : "";
        FAILS(status, words, cushim_module_load_with(g.context, ptx, size, &options, &modules[0]));
        FAILS(status, words, cushim_module_load_file_with(g.context, path, &options, &modules[1]));
        FAILS(status, words, cushim_library_load_with(ptx, size, &options, &libraries[0]));
        FAILS(status, words, cushim_library_load_file_with(path, &options, &libraries[1]));
    }
    OK(cushim_library_load_file(path, &libraries[2]));
    OK(remove_file(path));
    for (size_t i = 0; i < LENGTH(modules); i++) {
        OK(cushim_module_kernel_untyped(modules[i], "add", &add));
        EQUAL(sum(&g, add), 42);
        OK(cushim_module_destroy(modules[i]));
    }
    for (size_t i = 0; i < LENGTH(libraries); i++) {
        OK(cushim_library_kernel_untyped(libraries[i], g.context, "add", &add));
        EQUAL(sum(&g, add), 42);
        OK(cushim_library_destroy(libraries[i]));
    }
    gpu_close(&g);
}
