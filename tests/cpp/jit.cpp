// Compiling and linking. These need the compilers. tests/jit/results.rs explains the numbers.
#include <filesystem>
#include <numeric>
#include <string>

#include "test.hpp"

namespace {

namespace jit = cushim::jit;

struct project : gpu {
    char cache[PATH_SIZE];

    project() { name_temporary_file(cache); }
    project(const project &) = delete;
    ~project() { std::filesystem::remove_all(std::filesystem::u8path(cache)); }

    /// A program that is one of the files in kernels/jit.
    jit::program program(const std::string &file) const {
        jit::program made("main.cu", ("#include <" + file + ">").c_str());
        made.include_dir("kernels/jit").cache_dir(cache);
        return made;
    }

    cushim::module load(const jit::compiled &compiled, bool is_cached) const {
        if (compiled.why_not_cached()) std::fprintf(stderr, "%s\n", compiled.why_not_cached());
        EXPECT(compiled.is_from_cache() == is_cached);
        return compiled.load(context);
    }

    list applied(const cushim::module &loaded) const {
        ints data = with({0, 1, 14});
        loaded.kernel<int *, unsigned>("apply").launch(stream, {1, 32}, data.ptr(), 3u);
        return read(data);
    }
};

}  // namespace

TEST(compiled_half_precision_template_is_right_cold_and_cached) {
    project p;
    std::vector<uint16_t> x(1001), y(1001), wanted(1001), found(1001);
    for (unsigned i = 0; i < 1001; i++) {
        x[i] = static_cast<uint16_t>(0x6400 + i % 200);
        y[i] = static_cast<uint16_t>(0x6400 + 2 * (i % 7));
        wanted[i] = static_cast<uint16_t>(0x6a00 + i % 200 + i % 7);
    }
    for (bool is_cached : {false, true}) {
        const char *name = "scale_add<__half, 4>";
        auto module = p.load(p.program("scale_add.cu").instantiate(name).compile_for(p.context), is_cached);
        auto device_x = cushim::buffer<uint16_t>::from_host(p.stream, x);
        auto device_y = cushim::buffer<uint16_t>::from_host(p.stream, y);
        auto kernel = module.kernel<float, const uint16_t *, uint16_t *, unsigned>(name);
        kernel.launch(p.stream, {2, 128}, 2.0f, device_x.ptr(), device_y.ptr(), 1001u);
        device_y.download(p.stream, found);
        EXPECT(found == wanted);
    }
}

TEST(compiled_and_linked_pair_is_right_cold_and_cached) {
    project p;
    jit::linker linker;
    linker.cache_dir(p.cache).add(p.program("apply.cu").output(jit::output::relocatable).compile_for(p.context));
    // nvJitLink leaks when it fails, and these tests run under a leak checker, so the C suite has that case.
    EXPECT_THROWS(CUSHIM_ERROR_INVALID_ARGUMENT, "machine code", linker.link("compute_90"));
    auto step = p.program("step.cu").output(jit::output::relocatable).compile("compute_75");
    linker.add_image("step.ptx", step.image().data, step.image().size);
    for (bool is_cached : {false, true}) {
        EXPECT(p.applied(p.load(linker.link_for(p.context), is_cached)) == list{1, 4, 43});
    }
    EXPECT(!linker.option("-lineinfo").link_for(p.context).is_from_cache());
    EXPECT(!linker.cache_limit(0).link_for(p.context).is_from_cache());
    EXPECT(p.applied(linker.load(p.context)) == list{1, 4, 43});
}

TEST(compiled_tensor_map_kernel_is_right_cold_and_cached) {
    project p;
    list numbers(100 * 20), wanted;
    std::iota(numbers.begin(), numbers.end(), 1);
    for (int i = 0; i < 12 * 256; i++) {
        int column = i / 256 % 4 * 32 + i % 32, row = i / 1024 * 8 + i % 256 / 32;
        wanted.push_back(column < 100 && row < 20 ? row * 100 + column + 1 : 0);
    }
    for (bool is_cached : {false, true}) {
        auto module = p.load(p.program("load_tiles.cu").compile_for(p.context), is_cached);
        ints matrix = p.with(numbers), out = p.with(list(wanted.size(), -1));
        auto map = cushim::tensor_map::tiled(p.context, matrix.ptr(), {cushim::tensor_element::u32, {100, 20}}, {32, 8});
        module.kernel<cushim::tensor_map, int *>("load_tiles").launch(p.stream, {{4, 3}, {32, 8}}, map, out.ptr());
        EXPECT(p.read(out) == wanted);
    }
}

TEST(program_takes_options_and_gives_its_log_and_symbols) {
    jit::program program("a.cu", "#include <n.h>\ntemplate <int> __global__ void f() { int spare[N]; }");
    program.cache_limit(0).header("n.h", "#define N M").instantiate("f<1>");
    EXPECT_THROWS(CUSHIM_ERROR_NVRTC, "a.cu(2): error", program.compile("sm_80"));
    auto compiled = program.define("M", "2").compile("sm_80");
    EXPECT(std::strstr(compiled.log(), "a.cu(2): warning"));
    EXPECT(std::string(compiled.target()) == "sm_80");
    EXPECT(std::string(compiled.symbol("f<1>")) == "_Z1fILi1EEvv" && !compiled.symbol("f<2>"));
    EXPECT(std::strstr(compiled.why_not_cached(), "turned off"));
    EXPECT(!*program.option("-w").compile("sm_80").log());
}

TEST(source_is_compiled_and_loaded_in_one_call) {
    project p;
    const char *source = "#include \"kernels/jit/step.cu\"\n#include \"kernels/jit/apply.cu\"";
    EXPECT(set_variable("CUSHIM_CACHE_DIR", p.cache) == 0);
    EXPECT(p.applied(jit::load(p.context, source)) == list{1, 4, 43});
    EXPECT(p.applied(jit::program("both.cu", source).load(p.context)) == list{1, 4, 43});
}
