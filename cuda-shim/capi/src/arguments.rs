//! Argument lists that are built at run time. A list holds copies of the values. Each launch
//! compares their number and sizes with the kernel's, and copies them, so the list can be changed
//! at once. Several threads may launch with one list while none changes it.

use std::ffi::{c_int, c_void};

use cuda_shim::sys::driver::CUgraphNode_st;
use cuda_shim::{Arguments, Node};

use crate::boundary::{New, Out, answer, bytes, make, need, not_null, run, value};
use crate::graph_exec::outcome;
use crate::launch::{cushim_launch_config, cushim_launch_options};
use crate::objects::{cushim_batch, cushim_graph_exec, cushim_kernel, cushim_stream};
use crate::sized;

/// A kernel's arguments, for when their types are known only at run time.
pub type cushim_arguments = cuda_shim::Arguments;

/// An empty list.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_arguments_create(out: New<cushim_arguments>) -> c_int {
    make(out, || Ok(Arguments::new()))
}

/// Frees the list.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_arguments_destroy(arguments: Option<Box<cushim_arguments>>) -> c_int {
    run(|| {
        drop(arguments);
        Ok(())
    })
}

/// How many arguments there are.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_arguments_len(arguments: Option<&cushim_arguments>) -> usize {
    value(|| Ok(need!(arguments).len()))
}

/// Removes all the arguments, and keeps their room, so that filling it again allocates nothing.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_arguments_clear(arguments: Option<&mut cushim_arguments>) -> c_int {
    run(|| {
        need!(arguments).clear();
        Ok(())
    })
}

/// Adds a copy of the `size` bytes at `value` as one argument. `CUSHIM_VALUE` writes both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_arguments_push(
    arguments: Option<&mut cushim_arguments>,
    value: *const c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes that many bytes, or null.
    run(|| unsafe { bytes("value", value, size) }.and_then(|it| need!(arguments).push_bytes(it)))
}

/// Replaces the argument at `index` with one of the same size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_arguments_set(
    arguments: Option<&mut cushim_arguments>,
    index: usize,
    value: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        // SAFETY: C passes that many bytes, or null.
        unsafe { bytes("value", value, size) }.and_then(|it| need!(arguments).set_bytes(index, it))
    })
}

/// `cushim_kernel_launch` with a list of arguments. Hot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_launch_list(
    kernel: Option<&cushim_kernel>,
    stream: Option<&cushim_stream>,
    config: Option<&cushim_launch_config>,
    arguments: Option<&cushim_arguments>,
) -> c_int {
    // SAFETY: the contract of `cushim_kernel_launch`.
    run(|| unsafe {
        need!(kernel).inner.launch_list(need!(stream), need!(config).as_rust(), need!(arguments))
    })
}

/// `cushim_kernel_launch_with` with a list of arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_launch_list_with(
    kernel: Option<&cushim_kernel>,
    stream: Option<&cushim_stream>,
    config: Option<&cushim_launch_config>,
    options: *const cushim_launch_options,
    arguments: Option<&cushim_arguments>,
) -> c_int {
    // SAFETY: the contract of `cushim_kernel_launch_with`.
    run(|| unsafe {
        let (options, config) = (sized::read("options", options)?, need!(config).as_rust());
        need!(kernel).inner.launch_list_with(
            need!(stream),
            config,
            options.as_rust(),
            need!(arguments),
        )
    })
}

/// `cushim_batch_launch` with a list of arguments. Hot, and makes no driver call.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_launch_list(
    batch: Option<&mut cushim_batch>,
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    arguments: Option<&cushim_arguments>,
) -> c_int {
    run(|| {
        need!(batch).launch_list(&need!(kernel).inner, need!(config).as_rust(), need!(arguments))
    })
}

/// `cushim_batch_launch_with` with a list of arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_launch_list_with(
    batch: Option<&mut cushim_batch>,
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    options: *const cushim_launch_options,
    arguments: Option<&cushim_arguments>,
) -> c_int {
    run(|| {
        // SAFETY: C passes a struct that has its size, or null.
        let options = unsafe { sized::read("options", options) }?;
        let (kernel, config) = (&need!(kernel).inner, need!(config).as_rust());
        need!(batch).launch_list_with(kernel, config, options.as_rust(), need!(arguments))
    })
}

/// `cushim_graph_exec_update_kernel` with a list of arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_exec_update_kernel_list(
    exec: Option<&mut cushim_graph_exec>,
    node: *mut CUgraphNode_st,
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    arguments: Option<&cushim_arguments>,
    out: Out<c_int>,
) -> c_int {
    // SAFETY: the contract of `cushim_graph_exec_update_kernel`.
    answer(out, || unsafe {
        let node = Node::from_raw(not_null("node", node)?);
        let (kernel, config) = (&need!(kernel).inner, need!(config).as_rust());
        need!(exec).update_kernel_list(node, kernel, config, need!(arguments)).map(outcome)
    })
}
