use crate::fixture::*;

/// A cubin for sm_90 with a variable `count`, and a kernel `store(u32, u64)` of at most 128 threads.
fn cubin() -> Vec<u8> {
    const NAMES: &[u8] = b"\0store\0count\0.nv.info.store\0.nv.global.init\0";
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    // The name; the type, flags and section; the offset; the size.
    let symbols = words(&[[0; 6], [1, 0x3_1012, 0, 0, 0, 0], [7, 0x4_0001, 0, 0, 4, 0]].concat());
    // Each record's format, kind and length, then its value. The parameters are listed last first.
    let records =
        [[0xc_1704, 0, 0x8_0001, 8 << 18], [0xc_1704, 0, 0, 4 << 18], [0xc_0504, 128, 1, 1]];
    // The name, type and contents of each.
    let sections = [
        (0, 0, vec![]),
        (0, 3, NAMES.into()),
        (0, 2, symbols),
        (13, 1, words(&records.concat())),
        (28, 1, words(&[9])),
    ];
    let (mut file, mut table) = (vec![0; 64], Vec::new());
    for (name, kind, bytes) in sections {
        let (start, len) = (file.len() as u32, bytes.len() as u32);
        table.extend(words(&[name, kind, 0, 0, 0, 0, start, 0, len, 0, 1, 0, 1, 0, 24, 0]));
        file.extend(bytes);
    }
    let start = file.len() as u32;
    let header = [
        0x464c_457f,
        0x4101_0102,
        8,
        0,
        190 << 16 | 2,
        1,
        0,
        0,
        0,
        0,
        start,
        0,
        90 << 8,
        64,
        64 << 16,
        1 << 16 | 5,
    ];
    file[..64].copy_from_slice(&words(&header));
    [file, table].concat()
}

fn link(image: &[u8]) -> Result<CUmodule, CUresult> {
    let link = get!(out => cuLinkCreate(0, null_mut(), null_mut(), out));
    let (data, none) = (image.as_ptr().cast_mut().cast(), null_mut());
    let (mut linked, mut size) = (null_mut(), 0);
    let status = match status!(cuLinkAddData(
        link,
        CU_JIT_INPUT_CUBIN,
        data,
        image.len(),
        c"".as_ptr(),
        0,
        null_mut(),
        none
    )) {
        CUDA_SUCCESS => status!(cuLinkComplete(link, &mut linked, &mut size)),
        refusal => refusal,
    };
    let module = match status {
        // SAFETY: the link holds that many bytes there.
        CUDA_SUCCESS => load_bytes(unsafe { std::slice::from_raw_parts(linked.cast(), size) }),
        refusal => Err(refusal),
    };
    ok!(cuLinkDestroy(link));
    module
}

#[test]
fn a_cubin_gives_its_kernels_and_variables_linked_or_not() {
    on_fake(|_| {
        cuda_fake::register_kernel("store", |launch| {
            let count = launch.read::<u32>(launch.global("count"), 1)[0];
            launch.write(launch.arg(1), &[count + launch.arg::<u32>(0)]);
        });
        for module in [load_bytes(&cubin()).unwrap(), link(&cubin()).unwrap()] {
            fails!(
                cuModuleGetFunction(&mut null_mut(), module, c"append".as_ptr()),
                CUDA_ERROR_NOT_FOUND
            );
            let (store, number) = (function(module, c"store"), number());
            assert_eq!(
                128,
                get!(out => cuFuncGetAttribute(out, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, store))
            );
            assert_eq!(
                launch(store, null_mut(), &mut [pointer(&7), pointer(&number)]),
                CUDA_SUCCESS
            );
            ok!(cuCtxSynchronize());
            assert_eq!(peek(number), 16);
        }
    });
}

#[test]
fn a_cubin_cut_or_damaged_anywhere_never_crashes() {
    on_fake(|_| {
        let whole = cubin();
        assert!((1..whole.len()).all(|len| link(&whole[..len]).is_err()));
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 0x10;
            if let Ok(module) = link(&damaged) {
                ok!(cuModuleUnload(module));
            }
        }
    });
}
