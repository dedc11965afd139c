//! Checking a launch, and copying its arguments.

use std::ffi::c_void;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Error, Result, ensure, invalid};
use crate::image::{Entry, PARAMETER_BASE};
use crate::model::green::multiprocessor_count;
use crate::pointers::{In, Out};
use crate::state::kernel::{Attributes, Invocation, Line, Shape};
use crate::state::limits::{HIGHEST_PRIORITY, MAX_BLOCK, MAX_GRID};
use crate::state::module::Function;
use crate::state::work::Operation;

pub type List = Out<*mut c_void>;

impl Driver {
    /// Checks a launch and copies its arguments.
    pub fn plan_launch(
        &self,
        handle: CUfunction,
        shape: Shape,
        args: List,
        extra: List,
    ) -> Result<Invocation> {
        let function = self.functions.get(handle as usize)?;
        let (Shape { grid, block, shared_bytes }, entry) = (shape, &function.entry);
        for (noun, sizes, limits) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
            let fits = (0..3).all(|axis| sizes[axis] > 0 && sizes[axis] <= limits[axis]);
            ensure!(fits, "the {noun} dimensions {sizes:?} are not between 1 and {limits:?}");
        }
        let (threads, most) = (block[0] * block[1] * block[2], entry.thread_limit());
        ensure!(threads <= most, "the block has {threads} threads, and the kernel allows {most}");
        let required = entry.block.unwrap_or(block);
        ensure!(block == required, "the block is {block:?}, and the kernel requires {required:?}");
        let most = function.max_shared_bytes();
        ensure!(
            shared_bytes <= most,
            "{shared_bytes} bytes of dynamic shared memory exceed {most}"
        );
        let name = entry.name.to_string_lossy();
        let kernel = self.kernels.get(&*name).or_else(|| crate::patcher::named(&name));
        if kernel.is_none() && !self.config.allow_missing_kernels {
            let text = format!(
                "kernel {name:?} has no host function; register one under that name, or set \
                 CUDA_FAKE_ALLOW_MISSING_KERNELS=1 to let it do nothing"
            );
            return Err(Error { text, ..Error::unmodelled("") });
        }
        let cluster = function.required_cluster();
        self.check_cluster(function, cluster, grid, function.cluster_limit())?;
        Ok(Invocation {
            kernel: kernel.cloned(),
            entry: entry.clone(),
            function: handle as usize,
            module: function.module,
            context: function.context,
            device: self.device_of(function.context)?,
            partition: self.current_partition(),
            shape,
            attributes: Attributes { cluster, ..Attributes::default() },
            arguments: arguments(entry, args, extra)?,
        })
    }

    /// Reads a node's parameters, and puts a function in place of a library's kernel.
    pub fn read_kernel_node(
        &mut self,
        node: In<CUDA_KERNEL_NODE_PARAMS>,
    ) -> Result<CUDA_KERNEL_NODE_PARAMS> {
        let node = node.get()?;
        let func = match node.func.is_null() {
            true => self.function_or_kernel(node.kern.cast(), node.ctx)?,
            false => self.function_or_kernel(node.func, std::ptr::null_mut())?,
        };
        Ok(CUDA_KERNEL_NODE_PARAMS { func, ..node })
    }

    pub fn plan_kernel_node(&self, node: &CUDA_KERNEL_NODE_PARAMS) -> Result<Invocation> {
        let shape = Shape {
            grid: [node.gridDimX, node.gridDimY, node.gridDimZ],
            block: [node.blockDimX, node.blockDimY, node.blockDimZ],
            shared_bytes: node.sharedMemBytes,
        };
        // SAFETY: both lists are the caller's.
        let (args, extra) = unsafe { (Out::nested(node.kernelParams), Out::nested(node.extra)) };
        self.plan_launch(node.func, shape, args, extra)
    }

    /// What a kernel node becomes with new parameters. It keeps its attributes, and even a cluster
    /// size that came from its last function.
    pub fn replan_kernel_node(
        &self,
        old: &Operation,
        node: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result<Operation> {
        let mut new = self.plan_kernel_node(node)?;
        let Operation::Kernel(old) = old else { return Err(invalid!("the node is not a kernel")) };
        let required = std::mem::replace(&mut new.attributes, old.attributes).cluster;
        if required != [0; 3] {
            new.attributes.cluster = required;
        }
        self.check_attributes(&new)?;
        Ok(Operation::Kernel(Arc::new(new)))
    }

    /// All zeros mean no clusters. `most` is the blocks that one may have.
    pub fn check_cluster(
        &self,
        function: &Function,
        cluster: [u32; 3],
        grid: [u32; 3],
        most: u32,
    ) -> Result {
        let blocks = cluster.into_iter().fold(1, u32::saturating_mul);
        let supported = self.arch(self.device_of(function.context)?) >= 90 || blocks <= 1;
        ensure!(supported, CUDA_ERROR_NOT_SUPPORTED, "the device has no clusters");
        let required = function.required_cluster();
        ensure!(
            cluster == required || required == [0; 3] || cluster == [0; 3],
            CUDA_ERROR_INVALID_CLUSTER_SIZE,
            "the cluster is {cluster:?}, and the kernel requires {required:?}"
        );
        let divides = (0..3).all(|axis| grid[axis].is_multiple_of(cluster[axis]));
        ensure!(
            cluster == [0; 3] || (divides && blocks <= most),
            CUDA_ERROR_INVALID_CLUSTER_SIZE,
            "the cluster {cluster:?} must divide the grid {grid:?}, in at most {most} blocks"
        );
        Ok(())
    }

    fn check_attributes(&self, launch: &Invocation) -> Result {
        let (function, shape) = (self.functions.get(launch.function)?, launch.shape);
        let blocks = launch.attributes.cluster.into_iter().fold(1, u32::saturating_mul);
        let fits = blocks <= multiprocessor_count(launch.partition.as_ref());
        ensure!(
            fits,
            CUDA_ERROR_INVALID_CLUSTER_SIZE,
            "too few multiprocessors for {blocks} blocks"
        );
        if launch.attributes.cooperative {
            let (threads, shared) = (shape.block.iter().product(), shape.shared_bytes as usize);
            let each = function.active_blocks(threads, shared);
            let blocks: u64 = shape.grid.iter().map(|size| u64::from(*size)).product();
            let most = each * multiprocessor_count(launch.partition.as_ref());
            ensure!(
                blocks <= most.into(),
                CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                "the grid has {blocks} blocks, and only {most} can be resident at once"
            );
        }
        self.check_cluster(
            function,
            launch.attributes.cluster,
            shape.grid,
            function.cluster_limit(),
        )
    }

    /// Gives a launch an attribute. `value` is read only as far as that attribute's member goes.
    pub fn apply_attribute(
        &self,
        launch: &mut Invocation,
        id: CUlaunchAttributeID,
        value: In<CUlaunchAttributeValue>,
    ) -> Result {
        let (attributes, number) = (&mut launch.attributes, || value.cast::<i32>().get());
        match id {
            CU_LAUNCH_ATTRIBUTE_COOPERATIVE => attributes.cooperative = number()? != 0,
            CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                attributes.cluster =
                    self.functions.get(launch.function)?.cluster_for(value.cast().get()?);
            }
            CU_LAUNCH_ATTRIBUTE_PRIORITY => {
                attributes.priority = number()?.clamp(HIGHEST_PRIORITY, 0);
            }
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
                attributes.programmatic = number()? != 0;
            }
            // These allow a placement, and never require one.
            CU_LAUNCH_ATTRIBUTE_IGNORE
            | CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
            | CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
            | CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {}
            other => return Err(Error::unmodelled(format_args!("{other:?}"))),
        }
        self.check_attributes(launch)
    }
}

fn arguments(entry: &Entry, args: List, extra: List) -> Result<Vec<Line>> {
    ensure!(args.is_null() || extra.is_null(), "arguments were given in both forms");
    if args.is_null() && extra.is_null() && entry.parameters.is_none() {
        return Ok(Vec::new());
    }
    let parameters = entry.known_parameters()?;
    let Some(size) = parameters.last().map(|last| last.offset + last.size) else {
        return Ok(Vec::new());
    };
    let mut lines = vec![Line([0; 64]); (PARAMETER_BASE + size).div_ceil(64)];
    let bytes = &mut bytemuck::cast_slice_mut::<_, u8>(&mut lines)[PARAMETER_BASE..];
    if extra.is_null() {
        ensure!(!args.is_null(), "the kernel has {} parameters and got none", parameters.len());
        for (index, parameter) in parameters.iter().enumerate() {
            let value = args.target(index)?.input().cast();
            bytes[parameter.offset..][..parameter.size]
                .copy_from_slice(value.slice(parameter.size)?);
        }
    } else {
        let (buffer, given) = packed(extra)?;
        ensure!(
            given >= size,
            "the argument buffer has {given} bytes, and the kernel takes {size}"
        );
        bytes[..size].copy_from_slice(buffer.slice(size)?);
    }
    Ok(lines)
}

fn packed(extra: List) -> Result<(In<u8>, usize)> {
    let (mut buffer, mut size) = (None, None);
    for index in (0..).step_by(2) {
        match extra.at(index).input().get()? {
            CU_LAUNCH_PARAM_END => break,
            CU_LAUNCH_PARAM_BUFFER_POINTER => {
                buffer = Some(extra.target(index + 1)?.input().cast())
            }
            CU_LAUNCH_PARAM_BUFFER_SIZE => {
                size = Some(extra.target(index + 1)?.input().cast().get()?)
            }
            other => return Err(invalid!("{other:p} is not a launch option")),
        }
    }
    buffer.zip(size).ok_or_else(|| invalid!("the launch options lack the buffer or its size"))
}
