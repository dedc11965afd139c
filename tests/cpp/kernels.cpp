// Libraries, argument lists, tensor maps, clusters and the cache.
#include <array>

#include "test.hpp"

namespace {

/// What one launch of `add` makes of 40 and 2.
int sum(const gpu &g, cushim::any_kernel_ref add) {
    ints data = g.with({40});
    add.bind<int *, int, unsigned>().launch(g.stream, {1, 1}, data.ptr(), 2, 1);
    return g.read(data)[0];
}

cushim::library shared_kernels() { return cushim::library::load(cpp_test_ptx(), std::strlen(cpp_test_ptx())); }

}  // namespace

TEST(library_gives_a_context_its_module_kernels_and_variables) {
    gpu g;
    auto add = shared_kernels().kernel<int *, int, unsigned>(g.context, "add");
    EXPECT(sum(g, add) == 42 && sum(g, shared_kernels().kernel_untyped(g.context, "add")) == 42);
    EXPECT(sum(g, shared_kernels().module(g.context).kernel_untyped("add")) == 42);
    EXPECT_THROWS(CUSHIM_ERROR_SIGNATURE, "takes 3", shared_kernels().kernel<int>(g.context, "add"));
    temporary_file file(".version 7.0\n.target sm_52\n.address_size 64\n.visible .global .u32 counter = 41;\n");
    EXPECT(g.read(cushim::library::load_file(file.path).global<int>(g.context, "counter", 1)) == list{41});
}

TEST(library_and_its_kernel_pass_to_and_from_the_driver) {
    gpu g;
    CUlib_st *raw = shared_kernels().into_raw();
    EXPECT(cushim::library::borrow(raw).raw() == raw);
    auto owner = cushim::library::adopt(raw);
    CUkern_st *kernel = nullptr;
    auto lookup = cushim::driver_symbol<int(CUkern_st **, CUlib_st *, const char *)>("cuLibraryGetKernel");
    EXPECT(lookup(&kernel, raw, "add") == 0);
    EXPECT(sum(g, cushim::any_kernel::borrow_from_library(g.context, kernel)) == 42);
}

TEST(every_way_of_loading_takes_options) {
    using cushim::library, cushim::module;
    gpu g;
    const char *ptx = cpp_test_ptx();
    const size_t size = std::strlen(ptx);
    temporary_file file(ptx);
    cushim::load_options options;
    options.max_registers(32).max_threads_per_block(256).min_blocks_per_multiprocessor(2);
    options.optimization_level(0).override_directives().debug_info().line_info();
    const cushim_load_options expected = {sizeof expected, 1, 0, 32, 256, 2, 1, 1, 1};
    EXPECT(std::memcmp(options.get(), &expected, sizeof expected) == 0);

    options = cushim::load_options().max_registers(32);
    EXPECT(sum(g, module::load_with(g.context, ptx, size, options).kernel_untyped("add")) == 42);
    EXPECT(sum(g, library::load_file_with(file.path, options).kernel_untyped(g.context, "add")) == 42);
    options.optimization_level(5);
    EXPECT_REFUSED("level is 5", module::load_with(g.context, ptx, size, options));
    EXPECT_REFUSED("level is 5", module::load_file_with(g.context, file.path, options));
    EXPECT_REFUSED("level is 5", library::load_with(ptx, size, options));
    EXPECT_REFUSED("level is 5", library::load_file_with(file.path, options));
}

TEST(list_serves_launches_batches_and_graphs) {
    gpu g;
    ints data = g.with({0});
    auto args = cushim::arguments::create();
    args.push(1.0);
    EXPECT_THROWS(CUSHIM_ERROR_SIGNATURE, "and 1 were", g.add.launch_list(g.stream, {1, 1}, args));
    args.clear();
    args.push(data.ptr()), args.push(1), args.push(1u);
    EXPECT(args.size() == 3);
    g.add.launch_list(g.stream, {1, 1}, args);
    g.add.launch_list_with(g.stream, {1, 1}, cushim::launch_options().priority(-1), args);

    cushim::batch batch(g.context);
    args.set(1, 20);
    EXPECT_REFUSED("has 4 bytes, and 8", args.set(1, 20.0));
    batch.launch_list(g.add, {1, 1}, args);
    batch.launch_list_with(g.add, {1, 1}, cushim::launch_options().priority(-1), args);
    batch.submit(g.stream);

    auto graph = g.stream.capture([&] { g.add.launch_list(g.stream, {1, 1}, args); });
    cushim::node nodes[1];
    EXPECT(graph.nodes(nodes) == 1);
    auto exec = graph.instantiate();
    args.set(1, 300);
    EXPECT(exec.update_kernel_list(nodes[0], g.add, {1, 1}, args) == cushim::update_result::applied);
    exec.launch(g.stream);
    EXPECT(g.read(data) == list{342});
}

TEST(tensor_map_is_that_of_the_c_api_and_is_passed_by_value) {
    using cushim::tensor_map;
    gpu g;
    ints tensor = ints::device(g.context, 1 << 16), out = g.with({0});
    const std::vector<uint64_t> sizes{16, 20, 30};
    const std::array<uint64_t, 2> strides{64, 2048};
    const cushim::tensor_layout layout{cushim::tensor_element::bf16, sizes, strides};
    cushim::tensor_map_options options;
    options.swizzle(cushim::swizzle::bytes64).interleave(cushim::interleave::bytes16);
    options.l2_promotion(cushim::l2_promotion::bytes256).nan_fill().element_strides({1, 2, 3});

    const cushim_tensor_layout c_layout = {CUSHIM_TENSOR_ELEMENT_BF16, sizes.data(), 3, strides.data(), 2};
    const cushim_tensor_map_options c_options = {sizeof c_options, 2, 1, 3, 1, {1, 2, 3}};
    const uint32_t tile[] = {8, 5, 6};
    const int32_t corners[] = {-1, 2};
    const cushim_im2col_box gather = {&corners[0], &corners[1], 1, 8, 5};
    cushim_tensor_map expected;

    auto map = tensor_map::tiled(g.context, tensor.ptr(), layout, {8, 5, 6}, options);
    map.replace_address(g.context, tensor.ptr() + 128);
    cushim::check(cushim_tensor_map_tiled(g.context.get(), tensor.ptr() + 128, &c_layout, tile, 3, &c_options, &expected));
    EXPECT(std::memcmp(map.opaque, expected.opaque, 128) == 0);
    map = tensor_map::im2col(g.context, tensor.ptr(), layout, {{-1}, {2}, 8, 5}, options);
    cushim::check(cushim_tensor_map_im2col(g.context.get(), tensor.ptr(), &c_layout, &gather, &c_options, &expected));
    EXPECT(std::memcmp(map.opaque, expected.opaque, 128) == 0);

    g.module.kernel<int, tensor_map, int *>("ends").launch(g.stream, {1, 1}, 1, map, out.ptr());
    EXPECT(g.read(out) == list{static_cast<int>(1 + map.opaque[0] + (map.opaque[15] >> 32))});
}

TEST(refused_tensor_map_names_the_rule) {
    using cushim::tensor_map;
    gpu g;
    ints tensor = ints::device(g.context, 1 << 12);
    const cushim::tensor_layout cube{cushim::tensor_element::i32, {16, 16, 16}};
    const cushim::tensor_layout too_many{cube.element, {4, 1, 1, 1, 1, 1, 1}};
    EXPECT_THROWS(1, "has 12 bytes", tensor_map::tiled(g.context, tensor.ptr(), cube, {3, 1, 1}));
    EXPECT_REFUSED("takes 1 to 5", tensor_map::tiled(g.context, tensor.ptr(), too_many, {4}));
    EXPECT_REFUSED("and the upper 2", tensor_map::im2col(g.context, tensor.ptr(), cube, {{0}, {0, 0}, 4, 4}));
    EXPECT_REFUSED("at most 5", cushim::tensor_map_options().element_strides({1, 1, 1, 1, 1, 1}));
}

TEST(clusters_and_the_cache_are_asked_about_and_set) {
    gpu g;
    auto active = [&](uint32_t blocks) {
        return g.add.max_active_clusters({8, 1024}, cushim::launch_options().cluster(blocks));
    };
    EXPECT(g.add.max_cluster_size({8, 1024}) == 8 && 0 < active(8) && active(8) < active(2));
    g.add.set_cache_config(cushim::cache_config::prefer_l1);
    g.context.set_cache_config(cushim::cache_config::prefer_shared);
    EXPECT(g.context.cache_config() == cushim::cache_config::prefer_shared && sum(g, g.add) == 42);
    EXPECT_REFUSED("CUSHIM_CACHE_CONFIG", g.add.set_cache_config(static_cast<cushim::cache_config>(9)));
}
