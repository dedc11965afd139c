//! Builds with cargo, finds the programs that it wrote, and runs those that are tests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

/// A program that cargo built.
pub struct Program {
    /// `bin`, `test`, `example` or `bench`.
    pub kind: String,
    pub name: String,
    pub path: PathBuf,
    /// That of its package.
    pub folder: PathBuf,
}

impl Program {
    /// Such as `cuda-fake/behaviour`. For the root package it is the name alone.
    pub fn title(&self) -> String {
        let folder = self.folder.strip_prefix(crate::root()).unwrap_or(&self.folder);
        folder.join(&self.name).display().to_string()
    }
}

/// Runs `cargo build` with `flags` at the root, and lists the programs.
pub fn programs(flags: &[&str]) -> Result<Vec<Program>> {
    let sh = Shell::new()?;
    sh.change_dir(crate::root());
    programs_of(&sh, flags)
}

/// The same, with the shell's own cargo and settings.
pub fn programs_of(sh: &Shell, flags: &[&str]) -> Result<Vec<Program>> {
    let cargo = sh.var("CARGO").unwrap_or("cargo".into());
    let output =
        cmd!(sh, "{cargo} build --quiet --message-format=json-render-diagnostics {flags...}")
            .quiet()
            .read()?;
    let program = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        let (target, path) = (&message["target"], message["executable"].as_str()?.into());
        Some(Program {
            kind: target["kind"][0].as_str()?.to_owned(),
            name: target["name"].as_str()?.to_owned(),
            path,
            folder: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
        })
    };
    Ok(output.lines().filter_map(program).collect())
}

/// Runs a test program, which must pass, and gives how many tests it ran.
pub fn passed(suite: Cmd) -> Result<String> {
    let suite = suite.ignore_status();
    let output = suite.output()?;
    let [said, errors] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    let count = Regex::new(r"test result: ok\. ([1-9]\d*) passed.*\s*$")?.captures(&said);
    let count = count.filter(|_| output.status.success());
    Ok(count.with_context(|| format!("`{suite}` failed:\n{said}{errors}"))?[1].to_owned())
}
