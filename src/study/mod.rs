//! The measured operations, written once for `cushim latency` and for the benchmarks.
//!
//! A [`Case`] is one job, done by a baseline and by the variants that are compared with it.
//! `measure` interleaves them; the criterion benchmarks run the same variants one at a time.

mod abi;
mod batches;
mod bed;
mod case;
mod direct;
mod fan;
mod footprint;
mod launches;
mod measure;
mod memory;
mod objects;
mod report;
mod work;

pub use self::bed::Bed;
pub use self::case::{Case, Clock, Recipe, Run, Target, Variant, timed};
pub use self::footprint::{Footprint, footprints};
pub use self::launches::LAUNCHES;
pub use self::measure::measure;
pub use self::report::{Measured, Report, Row};
pub use self::work::{Shape, Sink, Work};

/// Every case but those of [`sweep`], in the order of the report.
pub fn cases(bed: &Bed) -> anyhow::Result<Vec<Recipe<'_>>> {
    let mut all = launches::recipes(bed)?;
    all.extend(objects::recipes(bed));
    all.extend(batches::recipes(bed));
    all.push(fan::recipe(bed));
    all.push(memory::pointer_query(bed));
    Ok(all)
}

/// Copies and zero-copy from 4 B to 256 MiB.
pub fn sweep(bed: &Bed) -> Vec<Recipe<'_>> {
    memory::sweep(bed)
}
