//! The README and the docs: every snippet compiles, and every link, C name and C++ name exists.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

use crate::{dist, root};

/// The first parts of lower-case paths that are not our C++: Rust's crates and modules, CMake's targets
/// and other libraries' namespaces. Any other is taken for ours, so that a misspelt class is caught.
const NOT_OUR_CPP: &str =
    "arrow cub cuda cuda_fake cuda_shim cuda_sys cudarc dlpack driver runtime std tables thrust";
/// The headers declare this for nvcc alone, so the host's compiler can't look it up.
const NVCC_ONLY: &str = "kernel_of";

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
    let mut cpp = Vec::new();
    for page in &pages {
        let text = fs::read_to_string(page)?;
        let mut found = broken_links(page, &text)?;
        let unknown = quoted
            .captures_iter(&text)
            .filter(|name| !declared.contains(&name[1]) && !is_pattern(&name[1]));
        found.extend(unknown.map(|name| format!("no header has {}", &name[0])));
        cpp.extend(cpp_names(&text)?.into_iter().map(|name| (page.as_path(), name)));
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
    faults.extend(undeclared(&cpp, &headers)?);
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    compile_rust(&rust)?;
    println!("{snippets} snippets and {} C++ names in {} pages", cpp.len(), pages.len());
    Ok(())
}

/// A name that stands for many, such as `cushim_x_raw`.
fn is_pattern(name: &str) -> bool {
    name.starts_with("cushim_x_") || name == "cushim_noun_verb"
}

/// The C++ names that a page gives in backticks, such as `cushim::check` and `buffer<T>::pinned`,
/// without their template arguments and `cushim::`.
fn cpp_names(text: &str) -> Result<BTreeSet<String>> {
    let prose = Regex::new(r"(?ms)^```.*?^```")?.replace_all(text, "");
    let (span, template_arguments) = (Regex::new(r"`[^`]+`")?, Regex::new(r"\b<[^<>:]*>")?);
    let path = Regex::new(r"(\w+)(?:::\w+)+")?;
    let mut names = BTreeSet::new();
    for span in span.find_iter(&prose) {
        for path in path.captures_iter(&template_arguments.replace_all(span.as_str(), "")) {
            let is_foreign = NOT_OUR_CPP.split(' ').any(|first| first == &path[1]);
            // Rust's types have capitals, and ours in C++ have none.
            if &path[1] == "cushim" || !(is_foreign || path[0].contains(char::is_uppercase)) {
                names.insert(path[0].trim_start_matches("cushim::").to_owned());
            }
        }
    }
    Ok(names)
}

/// Has the compiler look each name up, so that inherited members count and private ones don't.
fn undeclared(names: &[(&Path, String)], headers: &str) -> Result<Vec<String>> {
    let declared_by = |pattern: &str| -> Result<HashSet<&str>> {
        Ok(Regex::new(pattern)?.captures_iter(headers).map(|c| c.extract::<1>().1[0]).collect())
    };
    let templates = declared_by(r"(?m)^template <.*>\n(?:class|struct) (\w+)")?;
    let enums = declared_by(r"(?m)^enum class (\w+)")?;
    let namespaces = declared_by(r"(?m)^namespace (\w+)")?;

    let mut source = String::from("#include <cuda_shim.hpp>\n");
    for (index, (_, name)) in names.iter().enumerate() {
        if name == NVCC_ONLY && headers.contains(&format!(" {NVCC_ONLY}(")) {
            continue;
        }
        let name = format!("cushim::{name}");
        let (scope, member) = name.rsplit_once("::").context("a name with no scope")?;
        let innermost = scope.rsplit("::").next().unwrap_or(scope);
        let lookup = if namespaces.contains(innermost) {
            format!("namespace lookup{index} {{ using {name}; }}")
        } else if enums.contains(innermost) {
            format!("auto lookup{index} = {name};")
        } else {
            let arguments = if templates.contains(innermost) { "<int>" } else { "" };
            let class = format!("{scope}{arguments}");
            format!("struct lookup{index} : {class} {{ using {class}::{member}; }};")
        };
        source += &format!("#line 1 \"lookup{index}\"\n{lookup}\n");
    }

    let (sh, include) = (Shell::new()?, root().join("include"));
    let compile = cmd!(sh, "c++ -xc++ -std=c++17 -w -fsyntax-only -I{include} -");
    let output = compile.stdin(source).quiet().ignore_status().output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let faults: Vec<_> = (names.iter().enumerate())
        .filter(|(index, _)| errors.contains(&format!("lookup{index}:1:")))
        .map(|(_, (page, name))| {
            format!(
                "{}: the C++ headers have no `cushim::{name}`; correct it or, if it is not our C++, \
                 add its first part to NOT_OUR_CPP in {}",
                page.display(),
                file!()
            )
        })
        .collect();
    ensure!(output.status.success() || !faults.is_empty(), "looking up C++ names:\n{errors}");
    Ok(faults)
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
