use std::collections::BTreeSet;

use crate::fixture::*;
use crate::graph_fixture::*;

#[test]
fn a_wait_node_waits_for_the_event_that_it_has_at_the_launch() {
    racing(|gpu| {
        let (graph, main, side, number, ready) =
            (empty_graph(), stream(), stream(), number(), event());
        let wait = get!(out => cuGraphAddEventWaitNode(out, graph, null_mut(), 0, event()));
        gpu.add_append(graph, &[wait], number, 2);
        assert_eq!(types_of(graph)[0], CU_GRAPH_NODE_TYPE_WAIT_EVENT);
        let exec = instantiate(graph);
        let order = |_| {
            ok!(cuMemsetD32(number, 0, 1));
            gpu.append(side, number, 1);
            ok!(cuEventRecord(ready, side));
            run(exec, main);
            ok!(cuCtxSynchronize());
            peek(number)
        };
        assert_eq!(BTreeSet::from_iter((0..50).map(order)), [12, 21].into());
        fails!(cuGraphExecEventRecordNodeSetEvent(exec, wait, ready), CUDA_ERROR_INVALID_VALUE);
        ok!(cuGraphExecEventWaitNodeSetEvent(exec, wait, ready));
        assert_eq!(BTreeSet::from_iter((0..50).map(order)), [12].into());
    });
}

#[test]
fn a_record_node_covers_only_the_nodes_before_it() {
    racing(|gpu| {
        let (main, side, number, done) = (stream(), stream(), number(), event());
        let graph = gpu.appending(number, &[1]);
        let record =
            get!(out => cuGraphAddEventRecordNode(out, graph, &nodes_of(graph)[0], 1, event()));
        gpu.add_append(graph, &[record], number, 2);
        assert_eq!(types_of(graph)[1], CU_GRAPH_NODE_TYPE_EVENT_RECORD);
        let exec = instantiate(graph);
        ok!(cuGraphExecEventRecordNodeSetEvent(exec, record, done));
        let order = |_| {
            ok!(cuMemsetD32(number, 0, 1));
            ok!(cuGraphLaunch(exec, main));
            ok!(cuStreamWaitEvent(side, done, 0));
            gpu.append(side, number, 3);
            ok!(cuCtxSynchronize());
            peek(number)
        };
        assert_eq!(BTreeSet::from_iter((0..100).map(order)), [123, 132].into());
    });
}

#[test]
fn launching_or_patching_a_graph_whose_event_was_destroyed_is_a_misuse() {
    on_fake(|gpu| {
        let (stream, number, doomed) = (stream(), number(), event());
        let graph = gpu.appending(number, &[1]);
        let record =
            get!(out => cuGraphAddEventRecordNode(out, graph, &nodes_of(graph)[0], 1, doomed));
        let exec = instantiate(graph);
        ok!(cuEventDestroy(doomed));
        fails!(cuGraphLaunch(exec, stream), CUDA_ERROR_INVALID_HANDLE);
        fails!(
            cuGraphExecEventRecordNodeSetEvent(exec, record, event()),
            CUDA_ERROR_INVALID_HANDLE
        );
        assert_eq!((peek(number), misuse_kinds()), (0, vec![MisuseKind::UseAfterFree; 2]));
    });
}
