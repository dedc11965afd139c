//! Copies and zero-copy from 4 B to 256 MiB under criterion.

mod harness;

use std::time::Duration;

use cushim::machine::{self, WithoutGpu};
use cushim::study::{self, Bed};

fn main() -> anyhow::Result<()> {
    let (machine, context) = machine::open(WithoutGpu::for_benchmarks())?;
    eprintln!("{machine}");
    let bed = Bed::new(&context)?;
    harness::run(&machine, study::sweep(&bed), Duration::from_millis(100))
}
