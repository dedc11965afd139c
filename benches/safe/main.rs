//! Safe stream-ordered calls beside the driver calls that do their work, and beside cudarc's safe forms,
//! interleaved as `cushim latency` does it.

mod cases;
mod raw;

use std::time::Duration;

use cushim::machine::{self, WithoutGpu};
use cushim::study::{self, Footprints, Report};

fn main() -> anyhow::Result<()> {
    let (machine, context) = machine::open(WithoutGpu::for_benchmarks())?;
    println!("{machine}");
    let bench = cases::Bench::new(&context)?;
    let cases = study::measure(bench.recipes(), Duration::from_secs(6), |_, _| {})?;
    print!("{}", Report::new(machine, cases, Footprints::default()));
    Ok(())
}
