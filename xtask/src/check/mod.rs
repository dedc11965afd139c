//! Checks that need more than cargo. Each module has one `run`.

mod abi;
mod baseline;
mod command_build;
mod consumers;
mod cpp;
mod docs;
mod dropin;
mod examples;
mod exchange;
mod fake;
mod fake_tests;
mod headers;
mod images;
mod instructions;
mod jit;
mod layers;
mod layouts;
mod memcheck;
mod msrv;
mod old_programs;
mod parity;
mod platforms;
mod prototypes;
mod python;
mod reference;
pub mod released;
mod rust_api;
mod symbols;
mod sys_probe;

use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cross::Platform;

type Check = (&'static str, fn() -> Result<()>);

const CHECKS: &[Check] = &[
    ("aarch64", || platforms::run(Platform::Aarch64)),
    ("abi", abi::run),
    ("baseline", baseline::run),
    ("command-build", command_build::run),
    ("consumers", consumers::run),
    ("cpp", cpp::run),
    ("docs", docs::run),
    ("dropin", dropin::run),
    ("examples", examples::run),
    ("exchange", exchange::run),
    ("fake", fake::run),
    ("headers", headers::run),
    ("images", images::run),
    ("instructions", instructions::run),
    ("jit", jit::run),
    ("layers", layers::run),
    ("layouts", layouts::run),
    ("memcheck", memcheck::run),
    ("msrv", msrv::run),
    ("old-programs", old_programs::run),
    ("python", python::run),
    ("parity", parity::run),
    ("reference", reference::run),
    ("rust-api", rust_api::run),
    ("symbols", symbols::run),
    ("windows", || platforms::run(Platform::Windows)),
];

/// These build in a folder of their own.
const EMULATED: [&str; 2] = ["aarch64", "windows"];

pub fn run(names: &[String]) -> Result<()> {
    let known: Vec<_> = CHECKS.iter().map(|(name, _)| *name).collect();
    for name in names {
        ensure!(
            known.contains(&name.as_str()),
            "no check is called {name}; there are: {}",
            known.join(", ")
        );
    }
    let is_wanted = |(name, _): &&Check| names.is_empty() || names.iter().any(|it| it == name);
    let (emulated, native): (Vec<_>, Vec<_>) =
        CHECKS.iter().filter(is_wanted).partition(|(name, _)| EMULATED.contains(name));
    // Much of each half leaves a core idle.
    thread::scope(|scope| {
        let emulated = scope.spawn(|| run_each(&emulated));
        let native = run_each(&native);
        native.and(emulated.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn run_each(checks: &[&Check]) -> Result<()> {
    for (name, check) in checks {
        let start = Instant::now();
        check().with_context(|| format!("check {name} failed"))?;
        println!("check {name}: ok in {:.0?}", start.elapsed());
    }
    Ok(())
}
