//! The reference for C and C++, which Doxygen writes from a rewritten copy of the headers.

mod bases;
mod headers;
mod topics;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

use crate::generate::{Files, files_under};
use crate::root;

/// Writes the reference beside rustdoc's output.
pub fn run() -> Result<()> {
    let folder = root().join("target/doc/c-and-cpp");
    Shell::new()?.remove_path(&folder)?;
    write(&folder)?;
    println!("{}", folder.join("index.html").display());
    Ok(())
}

/// Writes the reference in `folder`, and fails on any warning.
pub fn write(folder: &Path) -> Result<()> {
    let mut inputs = headers::rewritten()?;
    inputs.push(("front.md".into(), headers::link_c_names(include_str!("front.md"))?));
    inputs.push(("namespaces.dox".into(), include_str!("namespaces.dox").into()));
    let warnings = doxygen(&inputs, folder)?;
    ensure!(warnings.is_empty(), "mend these comments in the headers:\n{}", warnings.join("\n"));
    Ok(())
}

/// Writes the pages for `inputs` in `folder`, and gives the warnings.
pub fn doxygen(inputs: &Files, folder: &Path) -> Result<Vec<String>> {
    let (sh, scratch) = (Shell::new()?, tempfile::tempdir()?);
    sh.change_dir(scratch.path());
    for (name, text) in inputs {
        sh.write_file(Path::new("include").join(name), text)?;
    }
    sh.create_dir(folder)?;
    let output = cmd!(sh, "doxygen -")
        .stdin(include_str!("Doxyfile"))
        .env("VERSION", env!("CARGO_PKG_VERSION"))
        .env("HTML_FOLDER", folder)
        .quiet()
        .ignore_status()
        .output()
        .context("the reference needs doxygen on PATH")?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "doxygen failed: {errors}");
    // The copy's folder and line numbers would mislead.
    let place = Regex::new(r"(?m)^/\S*/(include/\S+):\d+:")?;
    let mut warnings: Vec<_> = place.replace_all(&errors, "$1:").lines().map(Into::into).collect();
    warnings.extend(undocumented(&scratch.path().join("xml"))?);
    warnings.sort();
    warnings.dedup();
    Ok(warnings)
}

/// Doxygen 1.9.4 gives no warning for an enumerator, an empty struct, or a namespace and all in it.
/// So those are found in its XML, where a compound's own text is indented by four spaces.
fn undocumented(xml: &Path) -> Result<Vec<String>> {
    let empty = r"<briefdescription>\s*</briefdescription>\s*<detaileddescription>\s*</";
    let enumerator = r"<enumvalue.*\s*<name>(\w+)</name>\s*(?:<initializer>.*\s*)?";
    let compound = r#"kind="(?:class|struct|union|namespace)" language="C\+\+"(?: prot="public".*)?>\s*<compoundname>([\w:]+)(?s:.*)\n    "#;
    let bare = Regex::new(&format!("(?:{enumerator}|{compound}){empty}"))?;
    let mut warnings = Vec::new();
    for file in files_under(xml)?.iter().filter(|file| !file.ends_with("namespacestd.xml")) {
        for found in bare.captures_iter(&fs::read_to_string(file)?) {
            warnings.push(format!("{} is not documented.", found.extract::<1>().1[0]));
        }
    }
    Ok(warnings)
}
