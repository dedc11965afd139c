//! The host versions of the kernels with which `cuda-shim`'s batches patch a graph's arguments.
//!
//! They are built in, so that a program with batches needs host kernels only for its own kernels.

use std::sync::{Arc, LazyLock};

use bytemuck::pod_read_unaligned as read;

use crate::state::kernel::{Change, Kernel, Launch, Patch};

pub fn named(name: &str) -> Option<&'static Arc<Kernel>> {
    fn kernel(run: fn(&Launch)) -> Arc<Kernel> {
        Arc::new(Kernel { run: Box::new(run), argument_sizes: None })
    }
    static PATCH: LazyLock<Arc<Kernel>> = LazyLock::new(|| kernel(patch));
    static TRIAL: LazyLock<Arc<Kernel>> = LazyLock::new(|| kernel(store));
    match name {
        "cushim_patch_arguments" => Some(&PATCH),
        "cushim_patch_trial" => Some(&TRIAL),
        _ => None,
    }
}

fn store(launch: &Launch) {
    launch.write(launch.arg(0), &[launch.arg::<u32>(1) * launch.grid()[0]]);
}

fn patch(launch: &Launch) {
    let table: [u8; 4096] = launch.arg(0);
    let entries = read::<u32>(&table[..4]).min(launch.grid()[0] * launch.block()[0]);
    for entry in table[16..].chunks(16).take(entries as usize) {
        let (size, at) = (read::<u16>(&entry[10..12]), read::<u32>(&entry[12..]));
        let value = &table[at as usize..];
        let change = match size {
            0 => Change::Grid(read(&value[..12])),
            _ => Change::Arguments {
                offset: read::<u16>(&entry[8..10]).into(),
                bytes: value[..size.into()].to_vec(),
            },
        };
        launch.patches.borrow_mut().push(Patch { node: read::<u64>(&entry[..8]) as usize, change });
    }
}
