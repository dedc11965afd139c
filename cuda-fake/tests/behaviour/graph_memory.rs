use crate::fixture::*;
use crate::graph_fixture::*;

fn leaked() -> bool {
    cuda_fake::leaks().iter().any(|leak| leak.kind == "graph memory")
}

#[test]
fn captured_scratch_memory_serves_each_launch_of_one_executable() {
    on_fake(|gpu| {
        let (stream, number, mut scratch) = (stream(), number(), 0);
        let pool = get!(out => cuDeviceGetDefaultMemPool(out, 0));
        let graph = capture(stream, || {
            ok!(cuMemAllocFromPoolAsync(&mut scratch, 4, pool, stream));
            let (id, kind) = (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &mut 0_u32 as *mut u32);
            fails!(cuPointerGetAttribute(kind.cast(), id, scratch), CUDA_ERROR_INVALID_VALUE);
            ok!(cuMemsetD32Async(scratch, 1, 1, stream));
            gpu.append(stream, scratch, 2);
            ok!(cuMemcpyAsync(number, scratch, 4, stream));
            ok!(cuMemFreeAsync(scratch, stream));
            fails!(cuMemFreeAsync(scratch, stream), CUDA_ERROR_INVALID_VALUE);
        });
        let (graph, types) = (graph.unwrap(), types_of(graph.unwrap()));
        assert_eq!(
            [types[0], types[4]],
            [CU_GRAPH_NODE_TYPE_MEM_ALLOC, CU_GRAPH_NODE_TYPE_MEM_FREE]
        );
        let first = instantiate(graph);
        fails!(cuGraphInstantiate(&mut null_mut(), graph, 0), CUDA_ERROR_NOT_SUPPORTED);
        ok!(cuGraphExecDestroy(first));
        let exec = instantiate(graph);
        ok!(cuGraphDestroy(graph));
        (0..3).for_each(|_| ok!(cuGraphLaunch(exec, stream)));
        ok!(cuGraphExecDestroy(exec));
        ok!(cuStreamSynchronize(stream));
        assert_eq!((peek(number), leaked(), misuse_kinds()), (12, false, vec![]));
        fails!(cuMemsetD32(scratch, 0, 1), CUDA_ERROR_INVALID_VALUE);
    });
}

#[test]
fn memory_that_a_graph_leaves_allocated_must_be_freed_before_the_next_launch() {
    on_fake(|_| {
        let (stream, mut kept) = (stream(), 0);
        let graph = capture(stream, || {
            ok!(cuMemAllocAsync(&mut kept, 4, stream));
            ok!(cuMemsetD8Async(kept, 7, 4, stream));
        });
        let exec = instantiate(graph.unwrap());
        let freeing = instantiate(capture(stream, || ok!(cuMemFreeAsync(kept, stream))).unwrap());
        fails!(cuGraphLaunch(freeing, stream), CUDA_ERROR_INVALID_VALUE);
        run(exec, stream);
        assert_eq!((download(kept, 4), leaked()), (vec![7; 4], true));
        fails!(cuGraphLaunch(exec, stream), CUDA_ERROR_INVALID_VALUE);
        ok!(cuMemFreeAsync(kept, stream));
        run(exec, stream);
        run(freeing, stream);
        assert!(!leaked());

        ok!(cuGraphExecDestroy(exec));
        let flags = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH.0.into();
        let exec = get!(out => cuGraphInstantiate(out, graph.unwrap(), flags));
        (0..2).for_each(|_| run(exec, stream));
        ok!(cuMemFree(kept));
        assert!(!leaked());
    });
}

#[test]
fn graph_memory_faults_after_its_free_node() {
    on_fake(|gpu| {
        let stream = stream();
        let graph = capture(stream, || {
            let scratch = get!(out => cuMemAllocAsync(out, 4, stream));
            ok!(cuMemFreeAsync(scratch, stream));
            gpu.append(stream, scratch, 1);
        });
        ok!(cuGraphLaunch(instantiate(graph.unwrap()), stream));
        fails!(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    });
}
