//! What has been released, as one fact a line under `api/`. Facts may be added, never changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub type Facts = BTreeSet<String>;

/// Makes today's API the released one.
pub fn refresh() -> Result<()> {
    for (name, facts) in super::abi::listings()?.into_iter().chain(super::rust_api::listings()?) {
        let old = read(name).unwrap_or_default();
        let (added, removed) = (facts.difference(&old).count(), old.difference(&facts).count());
        let text: String = facts.iter().map(|fact| format!("{fact}\n")).collect();
        fs::write(path(name), text)?;
        println!("api/{name}.txt: {added} added, {removed} changed or removed");
    }
    Ok(())
}

/// Fails unless all that was released as `name` is among `facts`.
pub fn compare(name: &str, facts: &Facts) -> Result<()> {
    let released = read(name)?;
    ensure!(!released.is_empty(), "api/{name}.txt is empty; run `cargo xtask release-api`");
    let broken: String = released.difference(facts).map(|fact| format!("\n  - {fact}")).collect();
    let new: Vec<_> = facts.difference(&released).map(|fact| format!("\n  + {fact}")).collect();
    ensure!(
        broken.is_empty(),
        "{name} no longer has what api/{name}.txt records as released:{broken}{}\n\
         Put it back. For a new major version, run `cargo xtask release-api` instead.",
        new[..new.len().min(20)].concat()
    );
    println!("{name}: {} released facts hold, and {} are new", released.len(), new.len());
    Ok(())
}

fn read(name: &str) -> Result<Facts> {
    let text = fs::read_to_string(path(name)).with_context(|| format!("reading api/{name}.txt"))?;
    Ok(text.lines().map(str::to_owned).collect())
}

fn path(name: &str) -> PathBuf {
    crate::root().join("api").join(format!("{name}.txt"))
}
