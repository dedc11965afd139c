//! The raw driver: libraries, links and clusters.

use crate::driver_fixture::*;

const VARIABLES: &str = "
    .visible .global .u32 own = 7;
    .visible .global .attribute(.managed) .u32 shared = 9;";

fn library(image: &CStr) -> CUlibrary {
    let (image, none) = (image.as_ptr().cast(), null_mut());
    get!(out => cuLibraryLoadData(out, image, null_mut(), none, 0, null_mut(), none, 0))
}

fn shared_kernels() -> CString {
    CString::new(cushim::kernels::PTX.to_owned() + VARIABLES).unwrap()
}

#[test]
fn librarys_kernel_is_launched_as_itself_and_as_a_function() {
    with_driver(|Raw { stream, .. }| {
        let (library, word) = (library(&shared_kernels()), Words::of(&[0]));
        fails!(
            cuLibraryGetKernel(&mut null_mut(), library, c"absent".as_ptr()),
            CUDA_ERROR_NOT_FOUND
        );
        let kernel: CUkernel = get!(out => cuLibraryGetKernel(out, library, c"add".as_ptr()));
        let mut all = vec![null_mut(); get!(out => cuLibraryGetKernelCount(out, library)) as usize];
        ok!(cuLibraryEnumerateKernels(all.as_mut_ptr(), all.len() as u32, library));
        assert!(
            all.contains(&kernel) && all.len() == cushim::kernels::PTX.matches(".entry").count()
        );
        assert_eq!(library, get!(out => cuKernelGetLibrary(out, kernel)));
        let name = get!(out => cuKernelGetName(out, kernel));
        // SAFETY: the name lives as long as the library.
        assert_eq!(unsafe { CStr::from_ptr(name) }, c"add");
        assert_eq!(12_usize, get!(out => cuKernelGetParamInfo(kernel, 2, out, &mut 0)));

        let (module, function) = (
            get!(out => cuLibraryGetModule(out, library)),
            get!(out => cuKernelGetFunction(out, kernel)),
        );
        assert_eq!(function, get!(out => cuModuleGetFunction(out, module, c"add".as_ptr())));
        fails!(cuModuleUnload(module), CUDA_ERROR_NOT_PERMITTED);
        let shared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        fails!(cuFuncGetAttribute(&mut 0, shared, kernel.cast()), CUDA_ERROR_INVALID_HANDLE);
        ok!(cuKernelSetCacheConfig(kernel, CU_FUNC_CACHE_PREFER_L1, 0));
        ok!(cuKernelSetAttribute(shared, 60_000, kernel, 0));
        assert_eq!(60_000, get!(out => cuKernelGetAttribute(out, shared, kernel, 0)));
        assert_eq!(60_000, get!(out => cuFuncGetAttribute(out, shared, function)));

        ok!(add(kernel.cast(), stream, word.0, 1));
        ok!(add(function, stream, word.0, 2));
        assert_eq!(read(word.0), [3]);
        ok!(cuLibraryUnload(library));
    });
}

#[test]
fn contexts_share_only_a_librarys_managed_variables() {
    with_driver(|_| {
        let library = library(&shared_kernels());
        let variables = || -> [u64; 2] {
            [
                get!(out => cuLibraryGetGlobal(out, &mut 0, library, c"own".as_ptr())),
                get!(out => cuLibraryGetManaged(out, &mut 0, library, c"shared".as_ptr())),
            ]
        };
        assert_eq!(variables().map(read), [[7], [9]]);
        variables().into_iter().for_each(|address| ok!(cuMemsetD32(address, 1, 1)));
        ok!(cuCtxSynchronize());
        let other = crate::fixture::Foreign::new().unwrap();
        assert_eq!(variables().map(read), [[7], [1]]);
        drop(other);
        ok!(cuLibraryUnload(library));
    });
}

#[test]
fn library_for_a_newer_device_fails_at_its_first_use() {
    with_driver(|_| {
        let library = library(
            c".version 8.7\n.target sm_120\n.address_size 64\n.visible .entry empty0() { ret; }\n",
        );
        fails!(cuLibraryGetModule(&mut null_mut(), library), CUDA_ERROR_INVALID_PTX);
        ok!(cuLibraryUnload(library));
    });
}

#[test]
fn link_needs_every_function_and_gives_a_loadable_image() {
    let caller = ptx(".extern .func helper();\n.visible .entry empty0() { call helper, (); ret; }");
    let callee = ptx(".visible .func helper() { ret; }");
    let link = |inputs: &[&CString]| {
        let link = get!(out => cuLinkCreate(0, null_mut(), null_mut(), out));
        for input in inputs {
            let (data, size) = (input.as_ptr().cast_mut().cast(), input.count_bytes() + 1);
            ok!(cuLinkAddData(
                link,
                CU_JIT_INPUT_PTX,
                data,
                size,
                null(),
                0,
                null_mut(),
                null_mut()
            ));
        }
        link
    };
    with_driver(|raw| {
        let (partial, whole) = (link(&[&caller]), link(&[&caller, &callee]));
        fails!(cuModuleLoadData(&mut null_mut(), caller.as_ptr().cast()), CUDA_ERROR_INVALID_PTX);
        // The driver has given each of these.
        let status = status!(cuLinkComplete(partial, &mut null_mut(), &mut 0));
        assert!([CUDA_ERROR_UNKNOWN, CUDA_ERROR_INVALID_SOURCE].contains(&status), "{status:?}");
        let empty = link(&[]);
        let absent = c"/absent.ptx".as_ptr();
        fails!(
            cuLinkAddFile(empty, CU_JIT_INPUT_PTX, absent, 0, null_mut(), null_mut()),
            CUDA_ERROR_FILE_NOT_FOUND
        );
        let image: *mut c_void = get!(out => cuLinkComplete(whole, out, &mut 0));
        let module = get!(out => cuModuleLoadData(out, image));
        [empty, partial, whole].into_iter().for_each(|link| ok!(cuLinkDestroy(link)));
        let kernel = get!(out => cuModuleGetFunction(out, module, c"empty0".as_ptr()));
        ok!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, raw.stream, null_mut(), null_mut()));
        ok!(cuStreamSynchronize(raw.stream));
        ok!(cuModuleUnload(module));
    });
}

/// Gives `ask` a kernel with `directive`, and a launch of 16 blocks in clusters of `size`, if any.
fn in_clusters<T>(
    directive: &str,
    size: Option<u32>,
    ask: impl FnOnce(CUfunction, &CUlaunchConfig) -> T,
) -> T {
    let text = ptx(&format!(".visible .entry empty0() {directive} {{ ret; }}"));
    let module = get!(out => cuModuleLoadData(out, text.as_ptr().cast()));
    let mut item =
        CUlaunchAttribute { id: CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, ..Default::default() };
    (item.value.clusterDim.x, item.value.clusterDim.y, item.value.clusterDim.z) =
        (size.unwrap_or(0), 1, 1);
    let mut config =
        CUlaunchConfig { attrs: &mut item, numAttrs: size.is_some().into(), ..Default::default() };
    (config.gridDimX, config.gridDimY, config.gridDimZ) = (16, 1, 1);
    (config.blockDimX, config.blockDimY, config.blockDimZ) = (1024, 1, 1);
    let answer = ask(get!(out => cuModuleGetFunction(out, module, c"empty0".as_ptr())), &config);
    ok!(cuCtxSynchronize());
    ok!(cuModuleUnload(module));
    answer
}

#[test]
fn cluster_must_suit_the_grid_and_the_kernel() {
    with_driver(|_| {
        let refused = CUDA_ERROR_INVALID_CLUSTER_SIZE;
        for (directive, size, expected) in [
            ("", Some(8), CUDA_SUCCESS),
            ("", Some(3), refused),
            ("", Some(16), refused),
            (".reqnctapercluster 2, 1, 1", None, CUDA_SUCCESS),
            (".reqnctapercluster 2, 1, 1", Some(2), CUDA_SUCCESS),
            (".reqnctapercluster 2, 1, 1", Some(4), refused),
            (".explicitcluster", Some(2), CUDA_SUCCESS),
            (".explicitcluster", None, refused),
            (".reqntid 64, 1, 1", None, CUDA_ERROR_INVALID_VALUE),
            (".maxclusterrank 4", Some(4), CUDA_SUCCESS),
            (".maxclusterrank 4", Some(8), refused),
        ] {
            let launch = |kernel, config: &_| {
                status!(cuLaunchKernelEx(config, kernel, null_mut(), null_mut()))
            };
            assert_eq!(in_clusters(directive, size, launch), expected, "{directive:?} in {size:?}");
        }
    });
}

#[test]
fn clusters_of_two_fill_the_device() {
    with_driver(|_| {
        let multiprocessors: i32 =
            get!(out => cuDeviceGetAttribute(out, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
        let answers: [i32; 3] = in_clusters("", Some(2), |kernel, config| {
            [
                get!(out => cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out, kernel, 1024, 0, 0)),
                get!(out => cuOccupancyMaxActiveClusters(out, kernel, config)),
                get!(out => cuOccupancyMaxPotentialClusterSize(out, kernel, config)),
            ]
        });
        assert_eq!(answers, [2, multiprocessors, 8]);
    });
}

#[test]
fn library_from_a_file_gives_a_graph_its_kernel() {
    with_driver(|raw| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, cushim::kernels::PTX).unwrap();
        let (path, none) = (CString::new(file.path().to_str().unwrap()).unwrap(), null_mut());
        let library = get!(out => cuLibraryLoadFromFile(out, path.as_ptr(), null_mut(), none, 0, null_mut(), none, 0));
        let (graph, word) = (Nodes::new(), Words::of(&[1]));
        let mut args = [pointer(&word.0), pointer(&4_u32), pointer(&1_u32)];
        let mut node = CUDA_KERNEL_NODE_PARAMS {
            kernelParams: args.as_mut_ptr(),
            ctx: raw.context,
            ..Default::default()
        };
        node.kern = get!(out => cuLibraryGetKernel(out, library, c"add".as_ptr()));
        (node.gridDimX, node.gridDimY, node.gridDimZ) = (1, 1, 1);
        (node.blockDimX, node.blockDimY, node.blockDimZ) = (1, 1, 1);
        ok!(cuGraphAddKernelNode(&mut null_mut(), graph.0, null(), 0, &node));
        graph.instantiate().run(raw.stream);
        assert_eq!(read(word.0), [5]);
        drop(graph);
        ok!(cuLibraryUnload(library));
    });
}
