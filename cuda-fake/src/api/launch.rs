//! Launches.

use std::ffi::c_uint;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::model::launch::List;
use crate::pointers::{In, Out};
use crate::state::kernel::Shape;
use crate::state::work::Operation;

fn launch(
    call: &mut Call,
    (function, shape, stream): (CUfunction, Shape, CUstream),
    (args, extra): (List, List),
    attributes: &[CUlaunchAttribute],
) -> Result {
    let stream = call.stream_for_work(stream)?;
    let context = call.streams.get(stream)?.context;
    let function = call.function_or_kernel(function, context as CUcontext)?;
    let operation = call.plan_launch(function, shape, args, extra).and_then(|mut launch| {
        let same = launch.context == context;
        ensure!(same, CUDA_ERROR_INVALID_HANDLE, "the kernel is not of the stream's context");
        launch.partition = call.streams.get(stream)?.partition.clone();
        launch.attributes.priority = call.streams.get(stream)?.priority;
        for item in attributes {
            // SAFETY: the attribute is the caller's, or as complete as a caller's must be.
            call.apply_attribute(&mut launch, item.id, unsafe { In::nested(&item.value) })?;
        }
        launch.entry.require_cluster(launch.attributes.cluster)?;
        Ok(Operation::Kernel(Arc::new(launch)))
    });
    call.submit(stream, operation)
}

#[expect(clippy::too_many_arguments, reason = "the driver's signature")]
pub fn plain(
    call: &mut Call,
    function: CUfunction,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    x: c_uint,
    y: c_uint,
    z: c_uint,
    shared_bytes: c_uint,
    stream: CUstream,
    args: List,
    extra: List,
) -> Result {
    let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
    launch(call, (function, shape, stream), (args, extra), &[])
}

#[expect(clippy::too_many_arguments, reason = "the driver's signature")]
pub fn cooperative(
    call: &mut Call,
    function: CUfunction,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    x: c_uint,
    y: c_uint,
    z: c_uint,
    shared_bytes: c_uint,
    stream: CUstream,
    args: List,
) -> Result {
    let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
    let mut item = CUlaunchAttribute { id: CU_LAUNCH_ATTRIBUTE_COOPERATIVE, ..Default::default() };
    item.value.cooperative = 1;
    launch(call, (function, shape, stream), (args, Out::NULL), &[item])
}

pub fn with_attributes(
    call: &mut Call,
    config: In<CUlaunchConfig>,
    function: CUfunction,
    args: List,
    extra: List,
) -> Result {
    let config = config.get()?;
    let shape = Shape {
        grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
        block: [config.blockDimX, config.blockDimY, config.blockDimZ],
        shared_bytes: config.sharedMemBytes,
    };
    // SAFETY: the array is the caller's.
    let attributes = unsafe { In::nested(config.attrs) };
    let attributes = attributes.slice(config.numAttrs as usize)?;
    launch(call, (function, shape, config.hStream), (args, extra), attributes)
}
