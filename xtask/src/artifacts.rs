//! Builds with cargo, and finds the files that it wrote.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use xshell::{Shell, cmd};

/// A program that cargo built.
pub struct Program {
    /// `bin`, `test`, `example` or `bench`.
    pub kind: String,
    pub name: String,
    pub path: PathBuf,
}

/// Runs `cargo build` with `flags` at the root, and lists the programs.
pub fn programs(flags: &[&str]) -> Result<Vec<Program>> {
    let sh = Shell::new()?;
    sh.change_dir(crate::root());
    let output =
        cmd!(sh, "cargo build --quiet --message-format=json-render-diagnostics {flags...}")
            .quiet()
            .read()?;
    let program = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        let (target, path) = (&message["target"], message["executable"].as_str()?.into());
        Some(Program {
            kind: target["kind"][0].as_str()?.to_owned(),
            name: target["name"].as_str()?.to_owned(),
            path,
        })
    };
    Ok(output.lines().filter_map(program).collect())
}
