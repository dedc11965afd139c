//! The occupancy of clusters, and the split between the L1 cache and shared memory.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::batch_attributes::set_cluster_width;
use crate::batches::add_each;
use crate::fixture::*;

fn in_clusters_of(blocks: u32) -> LaunchOptions {
    LaunchOptions::new().cluster(blocks)
}

#[test]
fn active_clusters_fill_most_of_the_device_and_no_more() {
    with_gpu(|gpu| {
        let multiprocessors = gpu.device().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let config = LaunchConfig::new(8, 1024);
        let room = multiprocessors as u32 * gpu.spin.max_active_blocks(1024, 0)?;
        for width in [1, 2, 8] {
            let blocks = width * gpu.spin.max_active_clusters(&config, &in_clusters_of(width))?;
            assert!((room / 2..=room).contains(&blocks), "{blocks} of {room} at width {width}");
        }
        let unshaped = gpu.spin.max_active_clusters(&config, &LaunchOptions::new());
        invalid(unshaped, &["\"spin\" requires no cluster size"]);
        let error = gpu.spin.max_active_clusters(&config, &in_clusters_of(3)).unwrap_err();
        assert!(error.message().contains("(3, 1, 1) does not divide the grid"), "{error}");
        Ok(())
    });
}

#[test]
fn largest_cluster_is_the_largest_that_launches() {
    with_gpu(|gpu| {
        // SAFETY: the kernel touches no memory.
        let launch = |width| unsafe {
            let config = LaunchConfig::new(width, 32);
            gpu.spin.launch_with(&gpu.stream, &config, &in_clusters_of(width), (0,))
        };
        for (is_allowed, expected) in [(0, 8), (1, 16)] {
            gpu.spin
                .set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, is_allowed)?;
            let most = gpu.spin.max_cluster_size(&LaunchConfig::new(32, 32))?;
            assert_eq!(most, expected);
            launch(most)?;
            let error = launch(most + 1).unwrap_err();
            let words = format!("has {} blocks, and at most {most} fit", most + 1);
            assert!(error.message().contains(&words), "{error}");
        }
        gpu.stream.synchronize()
    });
}

#[test]
fn cluster_size_that_a_kernel_requires_is_used_and_named() {
    with_gpu(|gpu| {
        let (config, plain) = (LaunchConfig::new(8, 256), LaunchOptions::new());
        let given = gpu.spin.max_active_clusters(&config, &in_clusters_of(4))?;
        set_cluster_width(&gpu.spin, 4)?;
        assert_eq!(gpu.spin.max_active_clusters(&config, &plain)?, given);
        assert_eq!(gpu.spin.max_cluster_size(&config)?, 4);
        for (grid, options, words) in [
            (8, in_clusters_of(2), "the cluster is (2, 1, 1), and the kernel requires (4, 1, 1)"),
            (6, plain, "the cluster (4, 1, 1) does not divide the grid (6, 1, 1)"),
        ] {
            let config = LaunchConfig::new(grid, 1);
            // SAFETY: it is refused.
            let error =
                unsafe { gpu.spin.launch_with(&gpu.stream, &config, &options, (0,)) }.unwrap_err();
            assert!(error.message().contains(words), "{error}");
        }
        Ok(())
    });
}

#[test]
fn kernel_that_needs_clusters_says_so_when_it_gets_none() {
    with_gpu(|gpu| {
        const TEXT: &str = ".version 7.8\n.target sm_90\n.address_size 64
            .visible .entry empty0() .explicitcluster { ret; }";
        // SAFETY: the text is PTX, and the kernel does nothing.
        let result = unsafe {
            let kernel = Module::load(&gpu.context, TEXT)?.kernel("empty0")?;
            kernel.launch_raw(&gpu.stream, &LaunchConfig::new(2, 1), &[])
        };
        let error = result.unwrap_err();
        assert!(error.message().contains("must run in clusters"), "{error}");
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn preferring_the_cache_leaves_less_shared_memory() {
    crate::runner::gpu_only();
    with_gpu(|gpu| {
        let blocks = || gpu.spin.max_active_blocks(32, 16 << 10);
        let plain = blocks()?;
        gpu.context.set_cache_config(CacheConfig::PreferL1)?;
        let of_context = blocks()?;
        gpu.spin.set_cache_config(CacheConfig::PreferEqual)?;
        let of_kernel = blocks()?;
        assert!(of_context < of_kernel && of_kernel < plain, "{of_context} {of_kernel} {plain}");
        Ok(())
    });
}

#[test]
fn contexts_cache_configuration_is_read_back() {
    use CacheConfig::*;
    with_gpu(|gpu| {
        assert_eq!(gpu.context.cache_config()?, NoPreference);
        for config in [PreferShared, PreferL1, PreferEqual, NoPreference] {
            gpu.context.set_cache_config(config)?;
            assert_eq!(gpu.context.cache_config()?, config);
        }
        Ok(())
    });
}

#[test]
fn only_a_new_cache_configuration_rebuilds_a_batchs_graph() {
    with_gpu(|gpu| {
        let setters: [&dyn Fn(CacheConfig) -> Result<()>; 2] =
            [&|config| gpu.context.set_cache_config(config), &|config| {
                gpu.add.set_cache_config(config)
            }];
        for set in setters {
            let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
            for round in 0..10 {
                set(if round < 5 { CacheConfig::PreferL1 } else { CacheConfig::PreferShared })?;
                add_each(gpu, &mut batch, &data, &[1])?;
            }
            let stats = batch.stats();
            assert_eq!((data.to_vec(&gpu.stream)?, stats.rebuilds, stats.hits), (vec![10], 1, 7));
        }
        Ok(())
    });
}
