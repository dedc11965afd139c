//! The occupancy of thread block clusters.

use std::mem::MaybeUninit;
use std::ptr;

use cuda_sys::driver::*;

use super::launch::for_driver;
use super::resources::unwrappable;
use super::{Dim3, Function, Kernel, LaunchConfig, LaunchOptions};
use crate::error::refuse;
use crate::{Feature, Result, Status};

const LARGEST: &str = "cuOccupancyMaxPotentialClusterSize";

impl<A> Kernel<A> {
    /// How many clusters of this launch the device holds at once, which is zero if none fits. Their
    /// shape is that of `options`, or the one that the kernel requires.
    #[doc(alias = "cuOccupancyMaxActiveClusters")]
    #[track_caller]
    pub fn max_active_clusters(
        &self,
        config: &LaunchConfig,
        options: &LaunchOptions,
    ) -> Result<u32> {
        const CALL: &str = "cuOccupancyMaxActiveClusters";
        self.context().device().require(Feature::ClusterLaunch, CALL)?;
        // The driver would answer zero, as if nothing fitted.
        if options.given_cluster().is_none() && self.function.required_cluster()?.is_none() {
            refuse!(
                InvalidArgument,
                CALL,
                "kernel {:?} requires no cluster size, and the options give none; set their cluster",
                self.name()
            );
        }
        let function = &self.function;
        // SAFETY: `ask` gives a live kernel and valid pointers.
        let active = function.ask(CALL, config, options, |out, function, launch| unsafe {
            cuOccupancyMaxActiveClusters(out, function, launch)
        });
        active.map_err(|error| function.explain(error, self.context(), config, options))
    }

    /// The most blocks that a cluster of this launch can have, which is zero if no block fits. It is
    /// above 8 only with `CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED`.
    #[doc(alias = "cuOccupancyMaxPotentialClusterSize")]
    #[track_caller]
    pub fn max_cluster_size(&self, config: &LaunchConfig) -> Result<u32> {
        self.context().device().require(Feature::ClusterLaunch, LARGEST)?;
        let most = self.function.largest_cluster(config).map_err(|error| {
            self.function.explain(error, self.context(), config, &LaunchOptions::NONE)
        })?;
        // The driver overlooks a required size, with which no other can be launched.
        Ok(match self.function.required_cluster()?.map(Dim3::volume) {
            Some(required) if required <= most.into() => required as u32,
            Some(_) => 0,
            None => most,
        })
    }
}

impl Function {
    /// The shape from `__cluster_dims__`, or from the kernel's attributes.
    #[track_caller]
    pub(super) fn required_cluster(&self) -> Result<Option<Dim3>> {
        let x = self.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)? as u32;
        let y = self.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)? as u32;
        let z = self.attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)? as u32;
        Ok(([x, y, z] != [0; 3]).then_some(Dim3 { x, y, z }))
    }

    /// The most blocks in a cluster, whatever size the kernel requires.
    #[track_caller]
    pub(super) fn largest_cluster(&self, config: &LaunchConfig) -> Result<u32> {
        // SAFETY: `ask` gives a live kernel and valid pointers.
        self.ask(LARGEST, config, &LaunchOptions::NONE, |out, function, launch| unsafe {
            cuOccupancyMaxPotentialClusterSize(out, function, launch)
        })
    }

    /// Makes the driver's `query` about a launch.
    #[track_caller]
    fn ask(
        &self,
        call: &'static str,
        config: &LaunchConfig,
        options: &LaunchOptions,
        query: fn(&mut i32, CUfunction, &CUlaunchConfig) -> CUresult,
    ) -> Result<u32> {
        let _scope = self.context().enter(call, "kernel")?;
        let (mut attributes, mut answer) = ([MaybeUninit::uninit(); 4], 0);
        let clamped = config.with_shared_bytes(unwrappable(config.shared_bytes) as u32);
        let launch = for_driver(ptr::null_mut(), &clamped, options, &mut attributes);
        query(&mut answer, self.raw, &launch).check(call)?;
        Ok(answer as u32)
    }
}
