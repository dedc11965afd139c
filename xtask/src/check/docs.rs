//! The README and the docs: every snippet compiles, and every link and C name exists.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

use crate::{dist, root};

pub fn run() -> Result<()> {
    let mut pages = vec![root().join("README.md")];
    pages.extend(
        under("docs")?.into_iter().filter(|file| file.extension().is_some_and(|end| end == "md")),
    );
    let c_name = Regex::new(r"\b(cushim_[a-z0-9_]*[a-z0-9])\b")?;
    let headers =
        under("include")?.iter().map(fs::read_to_string).collect::<Result<String, _>>()?;
    let declared: HashSet<_> = c_name.find_iter(&headers).map(|name| name.as_str()).collect();
    let quoted = Regex::new(r"`(cushim_[a-z0-9_]*[a-z0-9])`")?;
    let block =
        Regex::new(r"(?ms)(?:^<!-- from: (\S+) -->\n)?^```(rust|c|cpp)\b[^\n]*\n(.*?)^```")?;

    let (mut faults, mut rust, mut snippets) = (Vec::new(), Vec::new(), 0);
    for page in &pages {
        let text = fs::read_to_string(page)?;
        let mut found = broken_links(page, &text)?;
        let unknown = quoted
            .captures_iter(&text)
            .filter(|name| !declared.contains(&name[1]) && !is_pattern(&name[1]));
        found.extend(unknown.map(|name| format!("no header has {}", &name[0])));
        for block in block.captures_iter(&text) {
            snippets += 1;
            let outcome = match (block.get(1), &block[2]) {
                (Some(file), _) => is_excerpt(&block[3], file.as_str()),
                (None, "rust") => {
                    rust.push(block[3].to_owned());
                    Ok(())
                }
                (None, language) => compile_c(&block[3], language),
            };
            found.extend(outcome.err().map(|error| format!("{error:#}")));
        }
        faults.extend(found.iter().map(|fault| format!("{}: {fault}", page.display())));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    compile_rust(&rust)?;
    println!("{snippets} snippets in {} pages", pages.len());
    Ok(())
}

/// A name that stands for many, such as `cushim_x_raw`.
fn is_pattern(name: &str) -> bool {
    name.starts_with("cushim_x_") || name == "cushim_noun_verb"
}

fn under(folder: &str) -> Result<Vec<PathBuf>> {
    let folder = root().join(folder);
    Ok(dist::files(&folder)?.iter().map(|file| folder.join(file)).collect())
}

fn broken_links(page: &Path, text: &str) -> Result<Vec<String>> {
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    let mut broken = Vec::new();
    for link in Regex::new(r"\]\(([^):#\s]*)(?:#([^)\s]+))?\)")?.captures_iter(text) {
        let target =
            if link[1].is_empty() { page.to_owned() } else { page.with_file_name(&link[1]) };
        let headings = fs::read_to_string(&target).unwrap_or_default();
        let has = |anchor| {
            headings.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
        };
        if !target.exists() || link.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
            broken.push(format!("the link [{} leads nowhere", &link[0]));
        }
    }
    Ok(broken)
}

/// Indentation may differ.
fn is_excerpt(code: &str, file: &str) -> Result<()> {
    let flat = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let whole = fs::read_to_string(root().join(file)).with_context(|| format!("reading {file}"))?;
    ensure!(flat(&whole).contains(&flat(code)), "this is not in {file}:\n{code}");
    Ok(())
}

fn compile_c(code: &str, language: &str) -> Result<()> {
    let (sh, include) = (Shell::new()?, root().join("include"));
    let (compiler, flags) = match language {
        "c" => ("cc", ["-xc", "-std=c99"]),
        _ => ("c++", ["-xc++", "-std=c++17"]),
    };
    let compile =
        cmd!(sh, "{compiler} {flags...} -Wall -Wextra -Werror -fsyntax-only -I{include} -");
    compile.stdin(code).quiet().run().with_context(|| format!("this does not compile:\n{code}"))
}

/// Checks each program as a binary of one package, which depends on the libraries as a user's does.
fn compile_rust(programs: &[String]) -> Result<()> {
    let (sh, root) = (Shell::new()?, root());
    let package = root.join("target/snippets");
    sh.remove_path(package.join("src"))?;
    sh.write_file(package.join("src/lib.rs"), "")?;
    for (index, program) in programs.iter().enumerate() {
        sh.write_file(package.join(format!("src/bin/snippet{index}.rs")), program)?;
    }
    let manifest = r#"
        [package]
        name = "snippets"
        edition = "2024"
        [workspace]
        [dependencies]
        cuda-sys.path = "../../cuda-sys"
        cuda-fake.path = "../../cuda-fake"
        cuda-shim = { path = "../../cuda-shim", features = ["arrow", "batch", "dlpack", "future", "jit"] }
    "#;
    sh.write_file(package.join("Cargo.toml"), manifest)?;
    sh.copy_file(root.join("Cargo.lock"), &package)?;
    Ok(cmd!(
        sh,
        "cargo check --quiet --manifest-path {package}/Cargo.toml --target-dir {root}/target"
    )
    .quiet()
    .run()?)
}
