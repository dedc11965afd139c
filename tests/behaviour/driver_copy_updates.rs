//! The raw driver: which changes to a copy an executable graph takes.

use crate::driver_fixture::*;

const SIZE: usize = 256 << 10;

/// How a copy is queued.
#[derive(Clone, Copy)]
enum Call {
    /// `cuMemcpyAsync`, which finds out where each end is.
    Any,
    OnDevice,
    Upload,
    Download,
    /// That many rows, with this pitch on the device.
    Rows(usize, usize),
}

/// A call, its destination, its source, and the bytes in a row.
#[derive(Clone, Copy)]
struct Copying(Call, CUdeviceptr, CUdeviceptr, usize);

fn capture(stream: CUstream, Copying(call, to, from, width): Copying) -> Nodes {
    Nodes::capture(stream, || match call {
        Call::Any => ok!(cuMemcpyAsync(to, from, width, stream)),
        Call::OnDevice => ok!(cuMemcpyDtoDAsync(to, from, width, stream)),
        Call::Upload => ok!(cuMemcpyHtoDAsync(to, from as *const c_void, width, stream)),
        Call::Download => ok!(cuMemcpyDtoHAsync(to as *mut c_void, from, width, stream)),
        Call::Rows(rows, pitch) => {
            let (mut copy, kind) = (CUDA_MEMCPY2D::default(), CU_MEMORYTYPE_DEVICE);
            (copy.WidthInBytes, copy.Height) = (width, rows);
            (copy.srcMemoryType, copy.srcDevice, copy.srcPitch) = (kind, from, pitch);
            (copy.dstMemoryType, copy.dstDevice, copy.dstPitch) = (kind, to, pitch);
            ok!(cuMemcpy2DAsync(&copy, stream));
        }
    })
}

/// `+` if the update of the whole graph and that of the node both take the change, and `-` if both refuse it.
fn takers(raw: Raw, old: Copying, new: Copying) -> char {
    let (old, new) = (capture(raw.stream, old), capture(raw.stream, new));
    let (whole, node) = (old.instantiate(), old.instantiate());
    let copy = get!(out => cuGraphMemcpyNodeGetParams(new.all()[0], out));
    let statuses = (
        status!(cuGraphExecUpdate(whole.0, new.0, &mut Default::default())),
        status!(cuGraphExecMemcpyNodeSetParams(node.0, old.all()[0], &copy, raw.context)),
    );
    match statuses {
        (CUDA_SUCCESS, CUDA_SUCCESS) => '+',
        (CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, CUDA_ERROR_INVALID_VALUE) => '-',
        _ => '?',
    }
}

/// A row for each copy, with a column for each that it is changed into.
fn table<const N: usize>(raw: Raw, copies: [Copying; N]) -> [String; N] {
    copies.map(|old| copies.iter().map(|new| takers(raw, old, *new)).collect())
}

/// Gives two plain device allocations, and one each of pool, managed, pinned and plain host memory.
fn with_every_memory(test: impl FnOnce(Raw, [CUdeviceptr; 6])) {
    with_driver(|raw| {
        let plain = vec![0; SIZE / 4];
        let device = [Words::of(&plain), Words::of(&plain)];
        let pooled = get!(out => cuMemAllocAsync(out, SIZE, raw.stream));
        let managed = Words(get!(out => cuMemAllocManaged(out, SIZE, CU_MEM_ATTACH_GLOBAL.0)));
        let pinned = get!(out => cuMemHostAlloc(out, SIZE, 0));
        ok!(cuStreamSynchronize(raw.stream));
        let [a, b] = [device[0].0, device[1].0];
        test(raw, [a, b, pooled, managed.0, pinned as u64, plain.as_ptr() as u64]);
        ok!(cuMemFreeHost(pinned));
        ok!(cuMemFreeAsync(pooled, raw.stream));
    });
}

#[test]
fn end_of_a_copy_moves_anywhere_but_into_or_out_of_a_pool() {
    with_every_memory(|raw, [fixed, others @ ..]| {
        let sources = table(raw, others.map(|from| Copying(Call::Any, fixed, from, 64)));
        let destinations = table(raw, others.map(|to| Copying(Call::Any, to, fixed, 64)));
        assert_eq!([sources, destinations], [["+-+++", "-+---", "+-+++", "+-+++", "+-+++"]; 2]);
    });
}

#[test]
fn copy_changes_its_size_but_not_its_memory_types() {
    with_every_memory(|raw, [a, b, _, _, pinned, _]| {
        let copies = [
            Copying(Call::Any, a, b, 3),
            Copying(Call::OnDevice, b, a, SIZE),
            Copying(Call::Any, a, pinned, 3),
            Copying(Call::Upload, b, pinned, SIZE),
            Copying(Call::Any, pinned, a, 3),
            Copying(Call::Download, pinned, b, SIZE),
        ];
        let wanted = ["+-+-+-", "-+----", "+-+-+-", "---+--", "+-+-+-", "-----+"];
        assert_eq!(table(raw, copies), wanted);
    });
}

#[test]
fn copy_of_several_rows_does_not_change() {
    with_every_memory(|raw, [a, b, ..]| {
        let copies = [
            Copying(Call::OnDevice, a, b, 512),
            Copying(Call::Rows(1, 1024), a, b, 512),
            Copying(Call::Rows(64, 512), a, b, 512),
            Copying(Call::Rows(32, 512), b, a, 512),
            Copying(Call::Rows(64, 1024), a, b, 512),
            Copying(Call::Rows(64, 1024), a, b + 1024, 512),
            Copying(Call::Rows(64, 1024), a, b, 256),
        ];
        let wanted = ["++-----", "++-----", "--+----", "---+---", "----+--", "-----+-", "------+"];
        assert_eq!(table(raw, copies), wanted);
    });
}
