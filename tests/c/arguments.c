/* Argument lists that are built at run time, and tensor maps. */
#include "fixture.h"

TEST(list_serves_launches_batches_and_graphs) {
    gpu g = gpu_open(0);
    cushim_launch_config one = cushim_launch_config_for_elements(1, 1);
    cushim_buffer *data = number(&g, 0);
    cushim_arguments *list;
    cushim_batch *batch;
    cushim_graph *graph;
    cushim_graph_exec *exec;
    struct CUgraphNode_st *node;
    void *at = cushim_buffer_ptr(data);
    uint32_t n = 1, value = 20;
    int outcome;
    OK(cushim_arguments_create(&list));
    for (int i = 0; i < 3; i++) OK(cushim_arguments_push(list, CUSHIM_VALUE(at)));
    FAILS(CUSHIM_ERROR_SIGNATURE, "has 4 bytes, and 8", cushim_kernel_launch_list(g.add, g.stream, &one, list));
    OK(cushim_arguments_clear(list));
    OK(cushim_arguments_push(list, CUSHIM_VALUE(at)));
    for (int i = 0; i < 2; i++) OK(cushim_arguments_push(list, CUSHIM_VALUE(n)));
    EQUAL(cushim_arguments_len(list), 3);
    INVALID("argument 1 has 4 bytes, and 8", cushim_arguments_set(list, 1, CUSHIM_VALUE(at)));
    OK(cushim_kernel_launch_list(g.add, g.stream, &one, list));
    OK(cushim_kernel_launch_list_with(g.add, g.stream, &one, NULL, list));

    OK(cushim_batch_create(g.context, &batch));
    OK(cushim_arguments_set(list, 1, CUSHIM_VALUE(value)));
    OK(cushim_batch_launch_list(batch, g.add, &one, list));
    OK(cushim_batch_launch_list_with(batch, g.add, &one, NULL, list));
    OK(cushim_batch_submit(batch, g.stream));

    OK(cushim_stream_begin_capture(g.stream, CUSHIM_CAPTURE_MODE_THREAD_LOCAL));
    OK(add_on(&g, g.stream, data, 0));
    OK(cushim_stream_captured_node(g.stream, &node));
    OK(cushim_stream_end_capture(g.stream, &graph));
    OK(cushim_graph_instantiate(graph, &exec));
    value = 300;
    OK(cushim_arguments_set(list, 1, CUSHIM_VALUE(value)));
    OK(cushim_graph_exec_update_kernel_list(exec, node, g.add, &one, list, &outcome));
    OK(cushim_arguments_destroy(list));
    OK(cushim_graph_exec_launch(exec, g.stream));
    EQUAL(outcome, CUSHIM_UPDATE_APPLIED);
    EQUAL(first(&g, data), 342);
    OK(cushim_graph_exec_destroy(exec) | cushim_graph_destroy(graph) | cushim_batch_destroy(batch));
    OK(cushim_buffer_destroy(data));
    gpu_close(&g);
}

/* Encoding never follows the address. */
#define TENSOR(offset) ((const void *)((1ull << 40) + (offset)))

TEST(tensor_map_is_the_drivers_own) {
    const uint64_t sizes[] = {16, 20, 30}, strides[] = {64, 2048};
    const uint32_t tile[] = {8, 5, 6}, steps[] = {1, 2, 3};
    const int32_t lower[] = {-1}, upper[] = {2};
    const cushim_tensor_layout layout = {CUSHIM_TENSOR_ELEMENT_BF16, sizes, 3, strides, 2};
    const cushim_im2col_box gather = {lower, upper, 1, 8, 5};
    cushim_tensor_map_options options = CUSHIM_INIT(cushim_tensor_map_options);
    cushim_tensor_map ours, raw = {{0}};
    gpu g = gpu_open(0);
    DRIVER(cuTensorMapEncodeTiled, void *, int, uint32_t, const void *, const uint64_t *, const uint64_t *,
           const uint32_t *, const uint32_t *, int, int, int, int);
    DRIVER(cuTensorMapEncodeIm2col, void *, int, uint32_t, const void *, const uint64_t *, const uint64_t *,
           const int *, const int *, uint32_t, uint32_t, const uint32_t *, int, int, int, int);
    options.interleave = CUSHIM_INTERLEAVE_BYTES16, options.swizzle = CUSHIM_SWIZZLE_BYTES64;
    options.l2_promotion = CUSHIM_L2_PROMOTION_BYTES256, options.nan_fill = 1;
    memcpy(options.element_strides, steps, sizeof steps);
    OK(cushim_context_bind(g.context));

    OK(cushim_tensor_map_tiled(g.context, TENSOR(0), &layout, tile, 3, &options, &ours));
    OK(cushim_tensor_map_replace_address(&ours, g.context, TENSOR(512)));
    OK(cuTensorMapEncodeTiled(&raw, 9, 3, TENSOR(512), sizes, strides, tile, steps, 1, 2, 3, 1));
    EQUAL(memcmp(&ours, &raw, 128), 0);
    memset(&raw, 0, sizeof raw);
    OK(cushim_tensor_map_im2col(g.context, TENSOR(0), &layout, &gather, &options, &ours));
    OK(cuTensorMapEncodeIm2col(&raw, 9, 3, TENSOR(0), sizes, strides, lower, upper, 8, 5, steps, 1, 2, 3, 1));
    EQUAL(memcmp(&ours, &raw, 128), 0);
    gpu_close(&g);
}

TEST(refused_tensor_map_names_the_rule_and_writes_nothing) {
    const uint64_t sizes[] = {64, 64};
    const uint32_t tile[] = {64, 8};
    cushim_tensor_layout layout = {CUSHIM_TENSOR_ELEMENT_F32, sizes, 2, NULL, 0};
    cushim_tensor_map_options options = CUSHIM_INIT(cushim_tensor_map_options);
    cushim_tensor_map map, before;
    gpu g = gpu_open(0);
    OK(cushim_tensor_map_tiled(g.context, TENSOR(0), &layout, tile, 2, NULL, &map));
    before = map;
#define ENCODE(count) cushim_tensor_map_tiled(g.context, TENSOR(0), &layout, tile, count, &options, &map)
    INVALID("takes 2 tile sizes, and 1", ENCODE(1));
    options.swizzle = CUSHIM_SWIZZLE_BYTES128;
    FAILS(1, "has 256 bytes, and the swizzle spans 128", ENCODE(2));
    options.swizzle = -1;
    INVALID("CUSHIM_SWIZZLE", ENCODE(2));
    layout.element = 16;
    INVALID("CUSHIM_TENSOR_ELEMENT", ENCODE(2));
    FAILS(1, "multiple of 16", cushim_tensor_map_replace_address(&map, g.context, TENSOR(8)));
    EQUAL(memcmp(&map, &before, sizeof map), 0);
    gpu_close(&g);
}
