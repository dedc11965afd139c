//! Checks that need more than cargo. Each module has one `run`.

mod baseline;
mod docs;
mod examples;
mod exchange;
mod fake;
mod images;
mod layouts;
mod msrv;
mod prototypes;
mod python;
mod symbols;
mod sys_probe;

use std::time::Instant;

use anyhow::{Context, Result, ensure};

type Check = (&'static str, fn() -> Result<()>);

const CHECKS: &[Check] = &[
    ("baseline", baseline::run),
    ("docs", docs::run),
    ("examples", examples::run),
    ("exchange", exchange::run),
    ("fake", fake::run),
    ("images", images::run),
    ("layouts", layouts::run),
    ("msrv", msrv::run),
    ("python", python::run),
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
