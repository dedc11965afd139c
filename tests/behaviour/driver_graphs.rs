//! The raw driver: host and event nodes, user objects, and a graph's memory.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::driver_fixture::*;

/// Doubles the word that `data` points to.
unsafe extern "C" fn double(data: *mut c_void) {
    // SAFETY: each test passes a live word, which nothing else touches meanwhile.
    let word = unsafe { AtomicU32::from_ptr(data.cast()) };
    word.store(2 * word.load(Ordering::SeqCst), Ordering::SeqCst);
}

#[test]
fn captured_host_function_runs_between_its_neighbours_in_a_child_too() {
    with_driver(|raw @ Raw { stream, .. }| {
        let host = get!(out => cuMemHostAlloc(out, 4, CU_MEMHOSTALLOC_DEVICEMAP));
        let graph = Nodes::capture(stream, || {
            ok!(cuMemsetD32Async(host as u64, 3, 1, stream));
            ok!(cuLaunchHostFunc(stream, Some(double), host));
            ok!(add(raw.add, stream, host as u64, 1));
        });
        assert_eq!(graph.types()[1], CU_GRAPH_NODE_TYPE_HOST);
        for exec in [graph.instantiate(), graph.nested().instantiate()] {
            exec.run(stream);
            assert_eq!(read(host as u64), [7]);
        }
        ok!(cuMemFreeHost(host));
    });
}

#[test]
fn host_node_takes_new_data() {
    with_driver(|raw| {
        let (graph, words) = (Nodes::new(), [1, 1, 1].map(AtomicU32::new));
        let on = |index| CUDA_HOST_NODE_PARAMS {
            fn_: Some(double),
            userData: pointer::<AtomicU32>(&words[index]),
        };
        let node = get!(out => cuGraphAddHostNode(out, graph.0, null(), 0, &on(0)));
        ok!(cuGraphHostNodeSetParams(node, &on(1)));
        let found: CUDA_HOST_NODE_PARAMS = get!(out => cuGraphHostNodeGetParams(node, out));
        assert_eq!(found.userData, on(1).userData);
        let exec = graph.instantiate();
        exec.run(raw.stream);
        ok!(cuGraphExecHostNodeSetParams(exec.0, node, &on(2)));
        (0..2).for_each(|_| exec.run(raw.stream));
        assert_eq!(words.map(AtomicU32::into_inner), [1, 2, 4]);
    });
}

#[test]
fn external_events_order_a_graph_against_other_streams() {
    with_driver(|raw @ Raw { stream, .. }| {
        let (other, words) = (new_stream(), Words::of(&[0; 2]));
        let [ready, done] =
            [(); 2].map(|()| get!(out => cuEventCreate(out, CU_EVENT_DISABLE_TIMING.0)));
        let (record, wait) = (CU_EVENT_RECORD_EXTERNAL.0, CU_EVENT_WAIT_EXTERNAL.0);
        fails!(cuEventRecordWithFlags(done, stream, record), CUDA_ERROR_ILLEGAL_STATE);
        fails!(cuStreamWaitEvent(stream, ready, wait), CUDA_ERROR_ILLEGAL_STATE);
        let graph = Nodes::capture(stream, || {
            ok!(cuStreamWaitEvent(stream, ready, wait));
            ok!(add(raw.add, stream, words.0, 1));
            ok!(cuEventRecordWithFlags(done, stream, record));
        });
        let nodes = graph.all();
        ok!(cuGraphEventWaitNodeSetEvent(nodes[0], ready));
        ok!(cuGraphEventRecordNodeSetEvent(nodes[2], done));
        assert_eq!(ready, get!(out => cuGraphEventWaitNodeGetEvent(nodes[0], out)));
        assert_eq!(done, get!(out => cuGraphEventRecordNodeGetEvent(nodes[2], out)));
        for exec in [graph.instantiate(), graph.nested().instantiate()] {
            for round in 0..10 {
                ok!(cuMemsetD32Async(words.0, 10 * round, 1, other));
                ok!(cuEventRecord(ready, other));
                ok!(cuGraphLaunch(exec.0, stream));
                ok!(cuStreamWaitEvent(other, done, 0));
                ok!(cuMemcpyAsync(words.0 + 4, words.0, 4, other));
                assert_eq!(read(words.0 + 4), [10 * round + 1]);
            }
        }
        [ready, done].into_iter().for_each(|event| ok!(cuEventDestroy(event)));
        ok!(cuStreamDestroy(other));
    });
}

/// A user object, whose destructor sends the thread that it runs on.
fn user_object() -> (CUuserObject, Receiver<ThreadId>) {
    unsafe extern "C" fn destroy(data: *mut c_void) {
        // SAFETY: it is the box below, and a destructor runs once.
        let _ =
            unsafe { Box::<Sender<ThreadId>>::from_raw(data.cast()) }.send(thread::current().id());
    }
    let (sender, receiver) = channel::<ThreadId>();
    let (data, flags) = (Box::into_raw(Box::new(sender)), CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0);
    (get!(out => cuUserObjectCreate(out, data.cast(), Some(destroy), 1, flags)), receiver)
}

fn is_alive(destroyed: &Receiver<ThreadId>) -> bool {
    destroyed.recv_timeout(Duration::from_millis(20)).is_err()
}

#[test]
fn user_object_is_destroyed_by_the_call_that_gives_up_its_last_reference() {
    with_driver(|_| {
        let ((object, destroyed), graph) = (user_object(), Nodes::new());
        fails!(cuUserObjectRetain(object, 0), CUDA_ERROR_INVALID_VALUE);
        ok!(cuUserObjectRetain(object, 2));
        ok!(cuGraphRetainUserObject(graph.0, object, 2, 0));
        ok!(cuUserObjectRelease(object, 3));
        ok!(cuGraphReleaseUserObject(graph.0, object, 1));
        assert!(is_alive(&destroyed));
        ok!(cuGraphReleaseUserObject(graph.0, object, 1));
        assert_eq!(destroyed.try_recv(), Ok(thread::current().id()));
    });
}

#[test]
fn child_nodes_and_executables_keep_a_graphs_user_objects() {
    with_driver(|raw @ Raw { stream, .. }| {
        let ((object, destroyed), word) = (user_object(), Words::of(&[0]));
        let graph = Nodes::capture(stream, || ok!(add(raw.add, stream, word.0, 1)));
        ok!(cuGraphRetainUserObject(graph.0, object, 1, CU_GRAPH_USER_OBJECT_MOVE.0));
        let (parent, exec) = (graph.nested(), graph.instantiate());
        drop((graph, exec));
        assert!(is_alive(&destroyed));
        let exec = parent.instantiate();
        drop(parent);
        assert!(is_alive(&destroyed));
        ok!(cuGraphLaunch(exec.0, stream));
        drop(exec);
        assert_eq!(read(word.0), [1]);
        destroyed.recv().unwrap();
    });
}

fn is_known(address: CUdeviceptr) -> bool {
    let (attribute, kind) = (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &mut 0_u32 as *mut u32);
    status!(cuPointerGetAttribute(kind.cast(), attribute, address)) == CUDA_SUCCESS
}

#[test]
fn graph_memory_exists_between_a_launch_and_its_free() {
    with_driver(|Raw { stream, .. }| {
        let bytes = |which| -> u64 {
            get!(out => cuDeviceGetGraphMemAttribute(0, which, <*mut u64>::cast(out)))
        };
        let mut kept = 0;
        let graph = Nodes::capture(stream, || {
            ok!(cuMemAllocAsync(&mut kept, 1 << 20, stream));
            ok!(cuMemsetD32Async(kept, 7, 1, stream));
        });
        let exec = graph.instantiate();
        assert_eq!((is_known(kept), bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT)), (false, 0));
        fails!(cuMemsetD8Async(kept, 0, 4, stream), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemFreeAsync(kept, stream), CUDA_ERROR_INVALID_VALUE);
        exec.run(stream);
        fails!(cuGraphLaunch(exec.0, stream), CUDA_ERROR_INVALID_VALUE);
        ok!(cuDeviceGraphMemTrim(0));
        assert_eq!((is_known(kept), read(kept)), (true, [7]));
        assert_eq!(bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT), 32 << 20);

        let freeing = Nodes::capture(stream, || ok!(cuMemFreeAsync(kept, stream)));
        assert_eq!(kept, get!(out => cuGraphMemFreeNodeGetParams(freeing.all()[0], out)));
        freeing.instantiate().run(stream);
        ok!(cuDeviceGraphMemTrim(0));
        assert_eq!((is_known(kept), bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT)), (false, 0));
        assert_eq!(bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH), 32 << 20);
        ok!(cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, pointer(&0_u64)));
        assert_eq!(bytes(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH), 0);
    });
}
