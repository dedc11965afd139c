//! Finds the limit that a refused launch passed. The driver gives one status for most of them.

use cuda_sys::driver::*;

use super::{Function, LaunchConfig, LaunchOptions};
use crate::{Context, Error, ErrorKind, Feature, Result};

const GRID: [CUdevice_attribute; 3] = [
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
];
const BLOCK: [CUdevice_attribute; 3] = [
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
];

impl Function {
    /// Explains a launch that was refused on a stream of the context `of_stream`.
    #[cold]
    pub(super) fn explain(
        &self,
        error: Error,
        of_stream: &Context,
        config: &LaunchConfig,
        options: &LaunchOptions,
    ) -> Error {
        if error.is_fatal() || !matches!(error.kind(), ErrorKind::Driver(_)) {
            return error;
        }
        let limit = || self.passed_limit(config, options).ok().flatten();
        let context = || {
            let (here, there) = (self.context().device(), of_stream.device());
            (of_stream != self.context()).then(|| format!(
                "it is loaded in another context ({here}) than the stream's ({there}); load the module there too"
            ))
        };
        // Some contexts, such as green ones, take another's kernels. So contexts are blamed only if the
        // status is about a handle.
        let is_about_handle =
            error.is(CUDA_ERROR_INVALID_HANDLE) || error.is(CUDA_ERROR_INVALID_CONTEXT);
        let cause = match is_about_handle {
            true => context().or_else(limit),
            false => limit().or_else(|| self.passed_share(&error, config, options).ok().flatten()),
        };
        let error = match cause {
            Some(cause) => error.because(cause),
            None => error,
        };
        error.about(format_args!("kernel {:?}", self.name()))
    }

    fn passed_limit(
        &self,
        config: &LaunchConfig,
        options: &LaunchOptions,
    ) -> Result<Option<String>> {
        let checks =
            [Self::sides, Self::threads, Self::shared_memory, Self::cluster, Self::cooperative];
        checks.iter().find_map(|check| check(self, config, options).transpose()).transpose()
    }

    /// Explains a launch that the whole device could take, but not the stream's share of it.
    fn passed_share(
        &self,
        error: &Error,
        config: &LaunchConfig,
        options: &LaunchOptions,
    ) -> Result<Option<String>> {
        let needs = if error.is(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
            let each = self.max_active_blocks(config.block.volume() as u32, config.shared_bytes)?;
            let blocks = config.grid.volume();
            let count = blocks.div_ceil(each.max(1).into());
            format!("the cooperative grid of {blocks} blocks needs {count} multiprocessors")
        } else if error.is(CUDA_ERROR_INVALID_CLUSTER_SIZE)
            && let Some(cluster) = options.given_cluster().or(self.required_cluster()?)
        {
            format!("the cluster {cluster} has {} blocks", cluster.volume())
        } else {
            return Ok(None);
        };
        Ok(Some(format!(
            "{needs}, which is not too many for {} but is for the stream; a green context or MPS may limit it \
             to a part of the device",
            self.context().device()
        )))
    }

    fn sides(&self, config: &LaunchConfig, _: &LaunchOptions) -> Result<Option<String>> {
        let device = self.context().device();
        for (what, size, limits) in [("grid", config.grid, GRID), ("block", config.block, BLOCK)] {
            for ((axis, side), limit) in "xyz".chars().zip(size.sides()).zip(limits) {
                let limit = device.attribute(limit)? as u32;
                if side == 0 || side > limit {
                    return Ok(Some(format!(
                        "the {what}'s {axis} is {side}, and {device} allows 1 to {limit}"
                    )));
                }
            }
        }
        Ok(None)
    }

    fn threads(&self, config: &LaunchConfig, _: &LaunchOptions) -> Result<Option<String>> {
        let (device, block, threads) =
            (self.context().device(), config.block, config.block.volume());
        let of_device = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u128;
        let of_kernel = self.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u128;
        if threads > of_device {
            return Ok(Some(format!(
                "the block {block} has {threads} threads, and {device} allows {of_device}"
            )));
        }
        if threads <= of_kernel {
            return Ok(None);
        }
        let each = self.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)? as u128;
        let available = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)? as u128;
        // Registers are given out eight to a thread, and to four warps at a time.
        let needed = each.next_multiple_of(8) * threads.next_multiple_of(128);
        Ok(Some(if needed > available {
            format!(
                "a block of {threads} threads with {each} registers each takes {needed} registers, and {device} has \
                 {available}; use at most {of_kernel} threads, or compile with -maxrregcount"
            )
        } else {
            format!(
                "the block {block} has {threads} threads, and the kernel's launch bounds allow {of_kernel}"
            )
        }))
    }

    fn shared_memory(&self, config: &LaunchConfig, _: &LaunchOptions) -> Result<Option<String>> {
        let (asked, allowed) = (
            config.shared_bytes,
            self.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)? as u32,
        );
        if asked <= allowed {
            return Ok(None);
        }
        let (device, most) = (self.context().device(), self.most_shared_bytes()?);
        Ok(Some(if asked > most {
            format!(
                "it asks for {asked} bytes of dynamic shared memory, and {device} can give it {most}"
            )
        } else {
            format!(
                "it asks for {asked} bytes of dynamic shared memory, and its limit is {allowed}; set_max_shared_bytes raises that to at most {most}"
            )
        }))
    }

    fn cluster(&self, config: &LaunchConfig, options: &LaunchOptions) -> Result<Option<String>> {
        const PORTABLE: u32 = 8;
        let (device, grid) = (self.context().device(), config.grid);
        let given = options.given_cluster();
        if !device.supports(Feature::ClusterLaunch)? {
            return Ok(given.map(|_| format!("{device} does not support cluster launches")));
        }
        let required = self.required_cluster()?;
        let Some(cluster) = given.or(required) else {
            let needs_one = self.attribute(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)? != 0;
            return Ok(needs_one.then(|| {
                "it must run in clusters; give their size in the launch's options".to_owned()
            }));
        };
        Ok(if let Some(required) = required.filter(|&required| required != cluster) {
            Some(format!("the cluster is {cluster}, and the kernel requires {required}"))
        } else if grid
            .sides()
            .iter()
            .zip(cluster.sides())
            .any(|(grid, cluster)| !grid.is_multiple_of(cluster))
        {
            Some(format!("the cluster {cluster} does not divide the grid {grid}"))
        } else {
            let (blocks, most) = (cluster.volume(), self.largest_cluster(config)?);
            let wider = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
            let cure = match most == PORTABLE && self.attribute(wider)? == 0 {
                true => {
                    "; some devices take more with CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED"
                }
                false => "",
            };
            (blocks > most.into()).then(|| {
                format!("the cluster {cluster} has {blocks} blocks, and at most {most} fit{cure}")
            })
        })
    }

    fn cooperative(
        &self,
        config: &LaunchConfig,
        options: &LaunchOptions,
    ) -> Result<Option<String>> {
        let device = self.context().device();
        if options.cooperative == 0 {
            return Ok(None);
        }
        if !device.supports(Feature::CooperativeLaunch)? {
            return Ok(Some(format!("{device} does not support cooperative launches")));
        }
        let each = self.max_active_blocks(config.block.volume() as u32, config.shared_bytes)?;
        let resident =
            u128::from(each) * device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u128;
        let blocks = config.grid.volume();
        Ok((blocks > resident).then(|| {
            format!(
                "the cooperative grid has {blocks} blocks, and {device} can hold {resident} at once"
            )
        }))
    }
}
