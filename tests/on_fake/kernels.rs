//! Libraries, argument lists, tensor maps and clusters on other machines, and when calls fail.

use cuda_shim::sys::driver::*;
use cuda_shim::*;
use cushim::kernels::PTX;

use crate::fixture::*;
use crate::{allocations, on_default_fake, on_fake};

fn load(text: &str) -> Result<Library> {
    // SAFETY: the text is PTX.
    unsafe { Library::load(text) }
}

fn add_an_older_device(config: &mut cuda_fake::Config) {
    config.devices.push(Default::default());
    config.devices[1].compute_capability = (8, 6);
}

fn tiled(context: &Context) -> Result<TensorMap> {
    let layout = TensorLayout { element: TensorElement::F32, sizes: &[64], strides: &[] };
    let address = DevicePtr::<f32>::from_raw(1 << 40);
    TensorMap::tiled(context, address, &layout, &[8], TensorMapOptions::new())
}

#[test]
fn library_is_loaded_once_for_two_devices() {
    on_fake(add_an_older_device, || {
        let mut gpus = Vec::new();
        let calls = cuda_fake::trace(|| {
            let library = load(PTX).unwrap();
            for device in Device::all().unwrap() {
                let module = library.module(&device.primary_context().unwrap());
                gpus.push(module.and_then(Gpu::with).unwrap());
            }
        });
        assert_eq!(calls.iter().filter(|call| call.name.contains("Load")).count(), 1);
        for (ordinal, gpu) in gpus.iter().enumerate() {
            let data = gpu.numbers(&[40])?;
            gpu.add_on(&gpu.stream, &data, 2)?;
            assert_eq!((gpu.device().ordinal(), data.to_vec(&gpu.stream)?), (ordinal, vec![42]));
        }
        Ok(())
    });
}

#[test]
fn library_that_suits_one_device_is_refused_only_to_the_other() {
    on_fake(add_an_older_device, || {
        let library = load(&PTX.replace(".version 7.0", ".version 7.8").replace("sm_52", "sm_90"))?;
        let kernel = |device| library.kernel(&Device::get(device)?.primary_context()?, "add");
        kernel(0)?;
        refused(kernel(1), ErrorKind::ImageMismatch, &["device 1", "sm_86", "-gencode"]);
        Ok(())
    });
}

#[test]
fn library_is_unloaded_after_its_last_user_and_not_before() {
    on_default_fake(|gpu| {
        fn unloads(value: impl Sized) -> usize {
            let calls = cuda_fake::trace(|| drop(value));
            calls.iter().filter(|call| call.name.ends_with("Unload")).count()
        }
        let library = load(&format!("{PTX}\n.visible .global .u32 counter;"))?;
        let module = library.module(&gpu.context)?;
        // SAFETY: there is one buffer for the variable.
        let (kernel, counter) =
            (module.kernel("add")?, unsafe { module.global::<u32>("counter", 1) }?);
        assert_eq!(
            [unloads(library), unloads(module), unloads(kernel), unloads(counter)],
            [0, 0, 0, 1]
        );

        cuda_fake::fail_nth("cuLibraryUnload", 1, CUDA_ERROR_UNKNOWN);
        let error = refused(load(PTX)?.destroy(), ErrorKind::Driver(CUDA_ERROR_UNKNOWN), &[]);
        assert_eq!(error.call(), "cuLibraryUnload");
        Ok(())
    });
}

#[test]
fn device_before_hopper_is_said_to_lack_tensor_maps_and_clusters() {
    on_fake(add_an_older_device, || {
        let (gpu, config) = (Gpu::on(1)?, LaunchConfig::new(2, 32));
        refused(tiled(&gpu.context), ErrorKind::Unsupported, &["device 1", "tensor maps"]);
        let active = gpu.add.max_active_clusters(&config, &LaunchOptions::new().cluster(2));
        for result in [active, gpu.add.max_cluster_size(&config)] {
            refused(result, ErrorKind::Unsupported, &["device 1", "cluster"]);
        }
        Ok(())
    });
}

#[test]
fn refusal_of_a_map_that_breaks_no_rule_is_given_as_it_is() {
    on_default_fake(|gpu| {
        cuda_fake::fail_nth("cuTensorMapEncodeTiled", 1, CUDA_ERROR_INVALID_VALUE);
        let error = refused(tiled(&gpu.context), ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE), &[]);
        assert!(!error.message().ends_with(']'), "{error}");
        Ok(())
    });
}

#[test]
fn driver_12_0_has_libraries_and_checks_a_list_against_declared_sizes() {
    on_fake(
        |config| config.driver_version = 12000,
        || {
            let (gpu, library, config) = (Gpu::new()?, load(PTX)?, LaunchConfig::new(1, 1));
            let absent = ErrorKind::Driver(CUDA_ERROR_NOT_FOUND);
            refused(library.kernel(&gpu.context, "dad"), absent, &["did you mean \"add\""]);
            let bounded = LoadOptions::new().max_threads_per_block(64);
            // SAFETY: the text is PTX.
            refused(unsafe { Library::load_with(PTX, bounded) }, ErrorKind::Unsupported, &["12.4"]);

            let (add, data) = (library.kernel(&gpu.context, "add")?, gpu.numbers(&[0])?);
            let (mut batch, mut list) = (Batch::new(&gpu.context), Arguments::new());
            list.push(data.ptr()).and(list.push(21u32)).and(list.push(1u32))?;
            refused(batch.launch_list(&add, &config, &list), ErrorKind::Unsupported, &["declare"]);
            let wide = add.declare(&[8, 4, 8])?;
            refused(
                batch.launch_list(&wide, &config, &list),
                ErrorKind::Signature,
                &["argument 2"],
            );
            batch.launch_list(&add.declare(&[8, 4, 4])?, &config, &list)?;
            // SAFETY: these are the kernel's types, and it stays within the buffer.
            unsafe { add.launch_list(&gpu.stream, &config, &list).and(batch.submit(&gpu.stream)) }?;
            assert_eq!(data.to_vec(&gpu.stream)?, [42]);
            Ok(())
        },
    );
}

#[test]
fn reused_list_costs_one_driver_call_and_no_allocation() {
    on_default_fake(|gpu| {
        let (data, config, mut list) =
            (gpu.numbers(&[0])?, LaunchConfig::new(1, 1), Arguments::new());
        crate::budgets::costs(&["cuLaunchKernel"], || {
            list.clear();
            list.push(data.ptr())
                .and(list.push(0u32))
                .and(list.push(1u32))
                .and(list.set(1, 1u32))?;
            // SAFETY: these are the kernel's types, and it stays within the buffer.
            unsafe { gpu.add.launch_list(&gpu.stream, &config, &list) }
        });
        let mut batch = Batch::new(&gpu.context);
        crate::budgets::costs(&[], || {
            batch.discard();
            batch.launch_list(&gpu.add, &config, &list)
        });
        gpu.stream.synchronize()
    });
}

#[test]
fn list_that_cannot_grow_says_so_and_is_unchanged() {
    on_default_fake(|gpu| {
        let (data, mut list, large) = (gpu.numbers(&[0])?, Arguments::new(), vec![0; 1 << 20]);
        list.push(data.ptr()).and(list.push(42u32))?;
        let limit = allocations::refuse_from(large.len());
        refused(list.push_bytes(&large), ErrorKind::OutOfHostMemory, &[]);
        drop(limit);
        list.push(1u32)?;
        // SAFETY: these are the kernel's types, and it stays within the buffer.
        unsafe { gpu.add.launch_list(&gpu.stream, &LaunchConfig::new(1, 1), &list) }?;
        assert_eq!(data.to_vec(&gpu.stream)?, [42]);
        Ok(())
    });
}
