use crate::fixture::*;
use crate::graph_fixture::*;

#[test]
fn captured_nodes_read_back_in_order_with_their_parameters() {
    on_fake(|gpu| {
        let (stream, number, memory) = (stream(), number(), allocate(64));
        let graph = capture(stream, || {
            gpu.append(stream, number, 7);
            ok!(cuMemsetD2D16Async(memory, 16, 5, 3, 2, stream));
            ok!(cuMemcpyAsync(number, memory, 4, stream));
        });
        let (graph, nodes) = (graph.unwrap(), nodes_of(graph.unwrap()));
        let types =
            [CU_GRAPH_NODE_TYPE_KERNEL, CU_GRAPH_NODE_TYPE_MEMSET, CU_GRAPH_NODE_TYPE_MEMCPY];
        assert_eq!(types_of(graph), types);

        let kernel: CUDA_KERNEL_NODE_PARAMS =
            get!(out => cuGraphKernelNodeGetParams(nodes[0], out));
        // SAFETY: the list has the kernel's two arguments, and the node is unchanged.
        let args = unsafe {
            (*(*kernel.kernelParams).cast::<u64>(), *(*kernel.kernelParams.add(1)).cast::<u32>())
        };
        assert_eq!((kernel.func, kernel.gridDimX, args), (gpu.append, 1, (number, 7)));
        let fill: CUDA_MEMSET_NODE_PARAMS = get!(out => cuGraphMemsetNodeGetParams(nodes[1], out));
        assert_eq!((fill.dst, fill.pitch, fill.value), (memory, 16, 5));
        assert_eq!((fill.elementSize, fill.width, fill.height), (2, 3, 2));
        let copy: CUDA_MEMCPY3D = get!(out => cuGraphMemcpyNodeGetParams(nodes[2], out));
        assert_eq!([copy.srcMemoryType, copy.dstMemoryType], [CU_MEMORYTYPE_UNIFIED; 2]);
        assert_eq!((copy.srcDevice, copy.dstDevice, copy.WidthInBytes), (memory, number, 4));
        fails!(
            cuGraphKernelNodeGetParams(nodes[1], &mut Default::default()),
            CUDA_ERROR_INVALID_VALUE
        );

        let (mut from, mut to, mut count) = ([nodes[0]; 3], [nodes[0]; 3], 3);
        ok!(cuGraphGetEdges_v1(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count));
        assert_eq!(
            (from, to),
            ([nodes[0], nodes[1], null_mut()], [nodes[1], nodes[2], null_mut()])
        );
        assert_eq!(count, 2);
    });
}

#[test]
fn a_copy_node_with_rows_runs_and_reads_back_but_cannot_be_changed() {
    on_fake(|gpu| {
        let (graph, from, to) = (empty_graph(), allocate(8), allocate(6));
        ok!(cuMemcpyHtoD(from, b"abcdefgh".as_ptr().cast(), 8));
        ok!(cuMemsetD8(to, b'.', 6));
        ok!(cuCtxSynchronize());
        let mut copy = CUDA_MEMCPY3D { WidthInBytes: 2, Height: 2, Depth: 1, ..Default::default() };
        (copy.srcMemoryType, copy.srcDevice, copy.srcPitch) = (CU_MEMORYTYPE_DEVICE, from, 4);
        (copy.dstMemoryType, copy.dstDevice, copy.dstPitch) = (CU_MEMORYTYPE_DEVICE, to, 3);
        let add = |graph, copy: &_| get!(out => cuGraphAddMemcpyNode(out, graph, null_mut(), 0, copy, gpu.context));
        let (node, exec) = (add(graph, &copy), instantiate(graph));
        let read: CUDA_MEMCPY3D = get!(out => cuGraphMemcpyNodeGetParams(node, out));
        assert_eq!((read.srcPitch, read.dstPitch, read.Height), (4, 3, 2));

        copy.srcDevice += 1;
        fails!(
            cuGraphExecMemcpyNodeSetParams(exec, node, &copy, gpu.context),
            CUDA_ERROR_INVALID_VALUE
        );
        let (moved, mut info) = (empty_graph(), Default::default());
        add(moved, &copy);
        fails!(cuGraphExecUpdate(exec, moved, &mut info), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
        ok!(cuGraphExecUpdate(exec, graph, &mut info));
        run(exec, stream());
        assert_eq!(download(to, 6), b"ab.ef.");
    });
}
