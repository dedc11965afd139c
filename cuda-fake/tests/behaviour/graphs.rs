use std::collections::BTreeSet;

use crate::fixture::*;
use crate::graph_fixture::*;

fn follow(later: CUstream, earlier: CUstream) {
    let event = event();
    ok!(cuEventRecord(event, earlier));
    ok!(cuStreamWaitEvent(later, event, 0));
}

#[test]
fn captured_branches_run_in_either_order_between_their_ends() {
    racing(|gpu| {
        let (main, side, number) = (stream(), stream(), number());
        let fork = || {
            gpu.append(main, number, 1);
            follow(side, main);
            gpu.append(main, number, 2);
            gpu.append(side, number, 3);
        };
        assert_eq!(capture(main, fork), Err(CUDA_ERROR_STREAM_CAPTURE_UNJOINED));
        let graph = capture(main, || {
            fork();
            follow(main, side);
            gpu.append(main, number, 4);
        });
        let exec = get!(out => cuGraphInstantiate(out, graph.unwrap(), 0));
        let replay = |_| {
            ok!(cuMemsetD32Async(number, 0, 1, side));
            ok!(cuGraphLaunch(exec, side));
            ok!(cuStreamSynchronize(side));
            peek(number)
        };
        assert_eq!(BTreeSet::from_iter((0..50).map(replay)), [1234, 1324].into());
    });
}

#[test]
fn an_unsafe_call_invalidates_a_capture_unless_the_thread_is_relaxed() {
    on_fake(|_| {
        let stream = stream();
        let broken = capture(stream, || {
            fails!(cuMemAlloc(&mut 0, 4), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        });
        assert_eq!(broken, Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED));
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        ok!(cuThreadExchangeStreamCaptureMode(&mut mode));
        assert!(capture(stream, || ok!(cuMemFree(allocate(4)))).is_ok());
        let broken = capture(stream, || {
            fails!(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        });
        assert_eq!(broken, Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED));
        ok!(cuStreamSynchronize(stream));
    });
}

#[test]
fn an_update_leaves_queued_launches_alone_and_a_refusal_says_why() {
    on_fake(|gpu| {
        let (stream, number) = (stream(), number());
        let appending = |digits: &[u32]| {
            capture(stream, || digits.iter().for_each(|digit| gpu.append(stream, number, *digit)))
        };
        let graph = appending(&[1]).unwrap();
        let exec = get!(out => cuGraphInstantiate(out, graph, 0));
        let update = |graph: Result<CUgraph, _>| {
            let mut info = CUgraphExecUpdateResultInfo::default();
            let status = status!(cuGraphExecUpdate(exec, graph.unwrap(), &mut info));
            assert_eq!(status == CUDA_SUCCESS, info.result == CU_GRAPH_EXEC_UPDATE_SUCCESS);
            info.result
        };
        ok!(cuGraphLaunch(exec, stream));
        assert_eq!(update(appending(&[2])), CU_GRAPH_EXEC_UPDATE_SUCCESS);
        ok!(cuGraphLaunch(exec, stream));

        let mut args = [pointer(&number), pointer(&3)];
        let kernel = kernel_node(gpu.append, &mut args);
        let node = get!(out => cuGraphGetNodes(graph, out, &mut 1));
        ok!(cuGraphExecKernelNodeSetParams(exec, node, &kernel));

        assert_eq!(update(appending(&[4, 5])), CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
        let fill = capture(stream, || ok!(cuMemsetD32Async(number, 0, 1, stream)));
        assert_eq!(update(fill), CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED);
        ok!(cuGraphLaunch(exec, stream));
        ok!(cuStreamSynchronize(stream));
        assert_eq!(peek(number), 123);

        ok!(cuCtxPopCurrent(null_mut()));
        fails!(cuGraphExecKernelNodeSetParams(exec, node, &kernel), CUDA_ERROR_INVALID_CONTEXT);
        assert_eq!(misuse_kinds(), [MisuseKind::NoContext]);
    });
}
