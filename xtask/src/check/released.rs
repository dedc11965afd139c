//! What has been released, as one fact a line under `api/`. Facts may be added, never changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub type Facts = BTreeSet<String>;

/// Makes today's API the released one.
pub fn refresh() -> Result<()> {
    record(&folder(), &[super::abi::listings()?, super::rust_api::listings()?].concat())
}

/// Fails unless all that was released as `name` is among `facts`.
pub fn compare(name: &str, facts: &Facts) -> Result<()> {
    let file = path(&folder(), name);
    let released = read(&file)?;
    ensure!(!released.is_empty(), "api/{name}.txt is empty; restore it from the last release");
    require_kept(name, &released, facts)?;
    let new = facts.len() - released.len();
    println!("{name}: {} released facts hold, and {new} are new", released.len());
    Ok(())
}

/// Writes every listing to `folder`, or none if any of them lacks a fact that is recorded there.
fn record(folder: &Path, listings: &[(&str, Facts)]) -> Result<()> {
    let mut added = Vec::new();
    for (name, facts) in listings {
        let file = path(folder, name);
        let released = if file.try_exists()? { read(&file)? } else { Facts::new() };
        require_kept(name, &released, facts).context("nothing was written")?;
        added.push(facts.len() - released.len());
    }
    for ((name, facts), added) in listings.iter().zip(added) {
        let text: String = facts.iter().map(|fact| format!("{fact}\n")).collect();
        fs::write(path(folder, name), text)?;
        println!("api/{name}.txt: {added} added");
    }
    Ok(())
}

fn require_kept(name: &str, released: &Facts, facts: &Facts) -> Result<()> {
    let lost: String = released.difference(facts).map(|fact| format!("\n  - {fact}")).collect();
    let new: String =
        facts.difference(released).take(20).map(|fact| format!("\n  + {fact}")).collect();
    ensure!(
        lost.is_empty(),
        "{name} no longer has what api/{name}.txt records as released:{lost}{new}\n\
         Put it back, and add the new form beside it under another name."
    );
    Ok(())
}

fn read(file: &Path) -> Result<Facts> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
    Ok(text.lines().map(str::to_owned).collect())
}

fn folder() -> PathBuf {
    crate::root().join("api")
}

fn path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.txt"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(lines: &str) -> Facts {
        lines.split(' ').map(str::to_owned).collect()
    }

    fn text(folder: &Path, name: &str) -> String {
        fs::read_to_string(path(folder, name)).unwrap()
    }

    #[test]
    fn release_adds_lines_and_listings() {
        let api = tempfile::tempdir().unwrap();
        record(api.path(), &[("old", facts("b"))]).unwrap();
        record(api.path(), &[("old", facts("a b")), ("new", facts("c"))]).unwrap();
        assert_eq!([text(api.path(), "old"), text(api.path(), "new")], ["a\nb\n", "c\n"]);
    }

    #[test]
    fn release_that_drops_a_line_is_refused_and_writes_nothing() {
        let api = tempfile::tempdir().unwrap();
        record(api.path(), &[("grows", facts("a")), ("breaks", facts("b c"))]).unwrap();
        let next = [("grows", facts("a z")), ("breaks", facts("b d"))];
        let error = format!("{:#}", record(api.path(), &next).unwrap_err());
        assert!(error.contains("api/breaks.txt") && error.contains("- c\n"), "{error}");
        assert_eq!([text(api.path(), "grows"), text(api.path(), "breaks")], ["a\n", "b\nc\n"]);
    }
}
