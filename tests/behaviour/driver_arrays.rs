//! The raw driver: copies in three dimensions, arrays, and texture objects.

use crate::driver_fixture::*;

/// From a volume of 4 by 3 by 2 words on the host.
fn from_volume(volume: &[u32; 24]) -> CUDA_MEMCPY3D {
    CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_HOST,
        srcHost: volume.as_ptr().cast(),
        srcPitch: 16,
        srcHeight: 3,
        WidthInBytes: 16,
        Height: 3,
        Depth: 2,
        ..Default::default()
    }
}

fn counting() -> [u32; 24] {
    std::array::from_fn(|index| index as u32)
}

fn array(
    [width, height, depth]: [usize; 3],
    channels: u32,
    flags: u32,
) -> Result<CUarray, CUresult> {
    let description = CUDA_ARRAY3D_DESCRIPTOR {
        Width: width,
        Height: height,
        Depth: depth,
        Format: CU_AD_FORMAT_UNSIGNED_INT32,
        NumChannels: channels,
        Flags: flags,
    };
    let mut array = null_mut();
    match status!(cuArray3DCreate(&mut array, &description)) {
        CUDA_SUCCESS => Ok(array),
        status => Err(status),
    }
}

#[test]
fn box_is_copied_out_of_a_volume_at_once_and_by_a_graph() {
    with_driver(|raw| {
        let (volume, to) = (counting(), Words::of(&[0; 8]));
        let mut copy = CUDA_MEMCPY3D {
            srcXInBytes: 4,
            srcY: 1,
            WidthInBytes: 8,
            Height: 2,
            ..from_volume(&volume)
        };
        (copy.dstMemoryType, copy.dstDevice, copy.dstPitch, copy.dstHeight) =
            (CU_MEMORYTYPE_DEVICE, to.0, 8, 2);
        ok!(cuMemcpy3D(&copy));
        assert_eq!(read(to.0), [5, 6, 9, 10, 17, 18, 21, 22]);
        fails!(cuMemcpy3D(&CUDA_MEMCPY3D { srcY: 2, ..copy }), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemcpy3D(&CUDA_MEMCPY3D { srcPitch: 4, ..copy }), CUDA_ERROR_INVALID_VALUE);

        let graph = Nodes::new();
        ok!(cuGraphAddMemcpyNode(
            &mut null_mut(),
            graph.0,
            null(),
            0,
            &CUDA_MEMCPY3D { srcY: 0, ..copy },
            raw.context
        ));
        graph.instantiate().run(raw.stream);
        assert_eq!(read(to.0), [1, 2, 5, 6, 13, 14, 17, 18]);
    });
}

#[test]
fn array_keeps_what_is_copied_into_it() {
    with_driver(|raw| {
        let (volume, array, to) = (counting(), array([4, 3, 2], 1, 0).unwrap(), Words::of(&[0; 2]));
        let found: CUDA_ARRAY3D_DESCRIPTOR = get!(out => cuArray3DGetDescriptor(out, array));
        assert_eq!([found.Width, found.Height, found.Depth], [4, 3, 2]);
        let upload = CUDA_MEMCPY3D {
            dstMemoryType: CU_MEMORYTYPE_ARRAY,
            dstArray: array,
            ..from_volume(&volume)
        };
        fails!(cuMemcpy3D(&CUDA_MEMCPY3D { dstZ: 1, ..upload }), CUDA_ERROR_INVALID_VALUE);
        ok!(cuMemcpy3DAsync(&CUDA_MEMCPY3D { srcPitch: 0, srcHeight: 0, ..upload }, raw.stream));
        let mut column =
            CUDA_MEMCPY3D { WidthInBytes: 4, Height: 1, Depth: 2, ..Default::default() };
        (column.srcMemoryType, column.srcArray, column.srcXInBytes, column.srcY) =
            (CU_MEMORYTYPE_ARRAY, array, 12, 2);
        (column.dstMemoryType, column.dstDevice, column.dstPitch, column.dstHeight) =
            (CU_MEMORYTYPE_DEVICE, to.0, 4, 1);
        ok!(cuMemcpy3DAsync(&column, raw.stream));
        assert_eq!(read(to.0), [11, 23]);
        ok!(cuArrayDestroy(array));
    });
}

#[test]
fn array_of_one_dimension_is_copied_by_offset() {
    with_driver(|Raw { stream, .. }| {
        let description = CUDA_ARRAY_DESCRIPTOR {
            Width: 4,
            Height: 0,
            Format: CU_AD_FORMAT_FLOAT,
            NumChannels: 1,
        };
        let (array, words) = (get!(out => cuArrayCreate(out, &description)), Words::of(&[7, 0]));
        let found: CUDA_ARRAY_DESCRIPTOR = get!(out => cuArrayGetDescriptor(out, array));
        assert_eq!((found.Width, found.Height, found.Format), (4, 0, CU_AD_FORMAT_FLOAT));
        let (source, mut first, mut all) = ([1_u32, 2, 3, 4], 0_u32, [0_u32; 4]);
        fails!(cuMemcpyHtoA(array, 4, pointer(&source), 16), CUDA_ERROR_INVALID_VALUE);
        ok!(cuMemcpyHtoA(array, 0, pointer(&source), 16));
        ok!(cuMemcpyDtoA(array, 4, words.0, 4));
        ok!(cuMemcpyAtoD(words.0 + 4, array, 8, 4));
        assert_eq!(read(words.0), [7, 3]);
        ok!(cuMemcpyHtoAAsync(array, 12, pointer(&source), 4, stream));
        ok!(cuMemcpyAtoHAsync((&raw mut first).cast(), array, 0, 4, stream));
        ok!(cuStreamSynchronize(stream));
        ok!(cuMemcpyAtoH(all.as_mut_ptr().cast(), array, 0, 16));
        assert_eq!((first, all), (1, [1, 7, 3, 1]));
        ok!(cuArrayDestroy(array));
    });
}

#[test]
fn array_of_a_bad_shape_is_refused() {
    with_driver(|_| {
        for (size, channels) in
            [([0, 0, 0], 1), ([8, 0, 4], 1), ([8, 8, 0], 3), ([8, 65_537, 0], 1)]
        {
            assert_eq!(array(size, channels, 0), Err(CUDA_ERROR_INVALID_VALUE), "{size:?}");
        }
    });
}

#[test]
fn kernel_reads_an_array_through_a_texture_object() {
    const FETCH: &str = "
        .visible .entry fetch(.param .u64 texture, .param .u64 out) {
            .reg .b64 %t, %p; .reg .b32 %x, %y, %v<4>;
            ld.param.u64 %t, [texture]; ld.param.u64 %p, [out];
            mov.u32 %x, 2; mov.u32 %y, 1;
            tex.2d.v4.u32.s32 {%v0, %v1, %v2, %v3}, [%t, {%x, %y}];
            st.u32 [%p], %v0; ret;
        }";
    with_driver(|raw| {
        cuda_fake::register_kernel("fetch", |launch| {
            let texels = launch.texels(launch.arg(0));
            let place = texels.address + (texels.pitch + 2 * texels.element_size) as u64;
            launch.write(launch.arg(1), &launch.read::<u32>(place, 1));
        });
        let (volume, array) = (counting(), array([4, 3, 0], 1, CUDA_ARRAY3D_SURFACE_LDST).unwrap());
        ok!(cuMemcpy3D(&CUDA_MEMCPY3D {
            dstMemoryType: CU_MEMORYTYPE_ARRAY,
            dstArray: array,
            Depth: 1,
            ..from_volume(&volume)
        }));
        let mut resource = CUDA_RESOURCE_DESC::default();
        resource.res.array.hArray = array;
        let sampling = CUDA_TEXTURE_DESC { flags: CU_TRSF_READ_AS_INTEGER, ..Default::default() };
        let texture: u64 = get!(out => cuTexObjectCreate(out, &resource, &sampling, null()));
        let surface = get!(out => cuSurfObjectCreate(out, &resource));
        let found: [CUDA_RESOURCE_DESC; 2] = [
            get!(out => cuTexObjectGetResourceDesc(out, texture)),
            get!(out => cuSurfObjectGetResourceDesc(out, surface)),
        ];
        // SAFETY: both are of an array.
        assert_eq!(found.map(|it| unsafe { it.res.array.hArray }), [array; 2]);
        let found: CUDA_TEXTURE_DESC = get!(out => cuTexObjectGetTextureDesc(out, texture));
        assert_eq!(found.flags & CU_TRSF_READ_AS_INTEGER, CU_TRSF_READ_AS_INTEGER);

        let (module, word) =
            (get!(out => cuModuleLoadData(out, ptx(FETCH).as_ptr().cast())), Words::of(&[0]));
        let fetch = get!(out => cuModuleGetFunction(out, module, c"fetch".as_ptr()));
        let mut args = [pointer(&texture), pointer(&word.0)];
        ok!(cuLaunchKernel(fetch, 1, 1, 1, 1, 1, 1, 0, raw.stream, args.as_mut_ptr(), null_mut()));
        assert_eq!(read(word.0), [6]);
        ok!(cuTexObjectDestroy(texture));
        ok!(cuSurfObjectDestroy(surface));
        ok!(cuArrayDestroy(array));
        ok!(cuModuleUnload(module));
    });
}
