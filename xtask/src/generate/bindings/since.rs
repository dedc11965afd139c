//! Writes the CUDA version that brought each symbol, for the error that says one is missing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::model::Header;
use super::toolkit::{Api, EVERY_RELEASE};
use crate::generate::fake_symbols;

/// The driver's headers date its symbols.
pub fn driver(header: &Header) -> Result<String> {
    let dates = fake_symbols::symbols()?;
    let mut versions = BTreeMap::new();
    for symbol in header.functions.values().map(|function| function.symbol.as_str()) {
        let version = dates.get(symbol).with_context(|| format!("no header dates {symbol}"))?;
        versions.insert(symbol, *version);
    }
    Ok(table(&versions))
}

/// The runtime's headers don't, so this looks for the first libcudart that exports each.
pub fn runtime(headers: &[&Header]) -> Result<String> {
    let functions = headers.iter().flat_map(|header| header.functions.values());
    let mut undated: BTreeSet<_> = functions.map(|function| function.symbol.as_str()).collect();
    let (sh, mut versions) = (Shell::new()?, BTreeMap::new());
    for release in EVERY_RELEASE {
        let (major, minor) = release.name.split_once('.').context("a release has no minor")?;
        let version = major.parse::<u32>()? * 1000 + minor.parse::<u32>()? * 10;
        let library = release.fetch()?.library(Api::Runtime)?;
        let exports =
            cmd!(sh, "nm --dynamic --defined-only --format=just-symbols {library}").read()?;
        let exports = exports.lines().filter_map(|line| line.split('@').next());
        versions.extend(exports.filter_map(|symbol| Some((undated.take(symbol)?, version))));
    }
    ensure!(undated.is_empty(), "no libcudart exports {undated:?}");
    Ok(table(&versions))
}

/// One string is half the size of an array of pairs, and needs no relocations.
fn table(versions: &BTreeMap<&str, u32>) -> String {
    let rows: String =
        versions.iter().map(|(symbol, version)| format!("{symbol} {version}\n")).collect();
    format!(
        "/// Each line has a symbol, and the CUDA version that brought it.\n\
         pub(crate) static SINCE: &str = \"\\\n{rows}\";\n"
    )
}
