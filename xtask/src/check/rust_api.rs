//! The public Rust API against the released one.
//!
//! It is read from rustdoc's JSON, whose format changes with the compiler. The minimum Rust's is
//! used, since that toolchain is pinned.

use std::fs;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;
use xshell::Shell;

use super::msrv;
use super::released::{self, Facts};

const CRATES: [&str; 3] = ["cuda-sys", "cuda-shim", "cuda-fake"];

pub fn run() -> Result<()> {
    listings()?.iter().try_for_each(|(name, facts)| released::compare(name, facts))
}

pub fn listings() -> Result<Vec<(&'static str, Facts)>> {
    CRATES.into_iter().map(|name| Ok((name, listing(name)?))).collect()
}

/// Every public item of a crate, with all its features on.
pub fn listing(package: &str) -> Result<Facts> {
    let (sh, name) = (Shell::new()?, package.replace('-', "_"));
    msrv::cargo(&sh, "rustdoc")?
        .args(["--package", package, "--all-features", "--lib"])
        .args(["-Zunstable-options", "--output-format=json", "--", "--cap-lints=allow"])
        .env("RUSTC_BOOTSTRAP", "1")
        .run()?;
    let file = msrv::target_dir().join(format!("doc/{name}.json"));
    // Every generated type has the same traits, which would be most of that crate's lines.
    let generated = package == "cuda-sys";
    let api = public_api::Builder::from_rustdoc_json(&file)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(generated)
        .omit_auto_derived_impls(generated)
        .build()?;

    // No caller depends on an argument's name, or on the unstable marker traits.
    let argument = Regex::new(r"(\(|, )(mut )?\w+: ")?;
    let unstable = Regex::new(r"core::marker::(Freeze|StructuralPartialEq)")?;
    let lines = api.items().map(ToString::to_string).filter(|line| !unstable.is_match(line));
    let lines = lines.filter(|line| !line.starts_with("impl") || !line.contains(" !"));
    let mut facts: Facts =
        lines.map(|line| argument.replace_all(&line, "$1").into_owned()).collect();
    facts.extend(closed_types(&serde_json::from_slice(&fs::read(file)?)?)?);
    Ok(facts)
}

/// The types to which an addition is a break: enums that callers can match in full, structs that
/// they can write out, and traits, by their required items.
fn closed_types(doc: &Value) -> Result<Facts> {
    let index = doc["index"].as_object().context("rustdoc's JSON has no index")?;
    let mut facts = Facts::new();
    for item in index.values().filter(|item| item["crate_id"] == 0) {
        let (inner, fields) = (&item["inner"], &item["inner"]["struct"]["kind"]["plain"]);
        let members = match (&inner["enum"]["variants"], &inner["trait"]["items"]) {
            _ if item["attrs"].to_string().contains("non_exhaustive") => continue,
            (Value::Array(members), _) | (_, Value::Array(members)) => members,
            _ if fields["has_stripped_fields"] == false => {
                fields["fields"].as_array().context("a struct has no list of fields")?
            }
            _ => continue,
        };
        let members = members.iter().filter_map(|id| index.get(&id.to_string()));
        let required = members.filter(|member| member["inner"]["function"]["has_body"] != true);
        let names: Vec<_> = required.filter_map(|member| member["name"].as_str()).collect();
        let name = item["name"].as_str().unwrap_or_default();
        facts.insert(format!("all of {name}: {}", names.join(", ")));
    }
    Ok(facts)
}
