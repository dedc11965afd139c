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
mod parity;
mod prototypes;
mod python;
pub mod released;
mod rust_api;
mod symbols;
mod sys_probe;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

type Check = (&'static str, fn() -> Result<()>);

const CHECKS: &[Check] = &[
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
    ("python", python::run),
    ("parity", parity::run),
    ("rust-api", rust_api::run),
    ("symbols", symbols::run),
];

pub fn run(names: &[String]) -> Result<()> {
    let known: Vec<_> = CHECKS.iter().map(|(name, _)| *name).collect();
    for name in names {
        ensure!(
            known.contains(&name.as_str()),
            "no check is called {name}; there are: {}",
            known.join(", ")
        );
    }
    for (name, check) in CHECKS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            let start = Instant::now();
            check().with_context(|| format!("check {name} failed"))?;
            println!("check {name}: ok in {:.0?}", start.elapsed());
        }
    }
    Ok(())
}
