//! Rewrites the headers for Doxygen: each item in its topic, each C name a link, and nothing of
//! `detail`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;

use super::bases::Bases;
use super::topics::{self, Language};
use crate::generate::{Files, files_under, header};
use crate::rewrite::{replace, try_replace};

/// Patterns over a C++ header, and what a user should read in their place.
const CPP_REWRITES: &[(&str, &str)] = &[
    (r"(?ms)^namespace detail \{$.*?^\}  // namespace detail$", ""),
    (r"(?m)^.*namespace CUSHIM_MODE_.*$", ""),
    // The front page tells of this argument once.
    (r"(,\s*)?\bcaller at( = \{\})?\)", ")"),
    // These keep an argument out of deduction, or carry the caller's location.
    (r"detail::(?:element|bare_element|given)<(\w+)>", "$1"),
    (r"detail::config_here", "launch_config"),
    // Newer versions of Doxygen take a bare `module` for C++20's keyword.
    (r"(?m)^( +(?:static )?)module ", "${1}cushim::module "),
    // An enumerator means what its C constant does.
    (r"(?m)([{,]\n)( +\w+ = (CUSHIM_\w+))", "$1/// \\copydoc $3\n/// In C it is `$3`.\n$2"),
];

/// Every header, and a file that defines the topics.
pub fn rewritten() -> Result<Files> {
    let include = crate::root().join("include");
    let mut headers = Files::new();
    for path in files_under(&include)? {
        headers.push((path.strip_prefix(&include)?.into(), fs::read_to_string(&path)?));
    }
    let (modules, bases) = (header::sources()?, Bases::find(&headers)?);

    let mut files = Files::new();
    for (path, source) in &headers {
        // Doxygen would take a documented macro under `#ifndef` for an include guard, and drop it.
        let mut text = replace(source, r"(?m)^#ifndef \w+\n///", "#if 1\n///")?;
        let is_cpp = path.extension().is_some_and(|extension| extension == "hpp");
        if is_cpp {
            text = bases.write_out(&text)?;
            for (pattern, with) in CPP_REWRITES {
                text = replace(&text, pattern, with)?;
            }
        }
        text = if path == Path::new("cuda_shim.h") {
            in_groups_by_module(&text, &modules)?
        } else {
            let language = if is_cpp { Language::Cpp } else { Language::C };
            in_groups(&text, |_| topics::group_of(language, stem(path)))?
        };
        // Doxygen ignores the items of a file that is not documented itself.
        files.push((path.clone(), format!("/// \\file\n\n{}", link_c_names(&text)?)));
    }

    let groups = topics::groups(|language, name| {
        let candidates = headers.iter().chain(&modules).filter(|(path, _)| stem(path) == name);
        let mut candidates = candidates
            .filter(|(path, _)| path.starts_with("cuda_shim") == matches!(language, Language::Cpp));
        candidates.next().map(|(_, source)| opening_comment(source)).unwrap_or_default()
    });
    files.push(("topics.dox".into(), link_c_names(&groups)?));
    Ok(files)
}

/// Makes a link of each C name in backquotes. Doxygen warns of one that does not exist.
pub fn link_c_names(text: &str) -> Result<String> {
    let name = r"`((?:cushim|CUSHIM|cuda_fake)_\w+(?:::\w+)?)`";
    replace(text, name, "<code>\\ref $1 \"$1\"</code>")
}

/// Puts each documented item that is not a member in the group that its first line is given.
fn in_groups(text: &str, group_of: impl Fn(&str) -> Result<String>) -> Result<String> {
    try_replace(text, r"(?m)((?:^///.*\n)+)(.*)", |found| {
        Ok(format!("/// \\ingroup {}\n{}", group_of(&found[2])?, &found[0]))
    })
}

/// [`in_groups`] for the generated header, whose items come from many modules.
fn in_groups_by_module(text: &str, modules: &Files) -> Result<String> {
    let module_of = modules_by_name(modules)?;
    let name = Regex::new(r"^(?:#define|typedef struct) (\w+)|(cushim_\w+)[()]")?;
    in_groups(text, |declaration| {
        let found = name.captures(declaration).map(|found| found.extract::<1>().1[0]);
        // The generator adds the version's macros.
        let module = found.and_then(|name| module_of.get(name)).unwrap_or(&"library");
        topics::group_of(Language::C, module)
    })
}

/// The module of the C ABI that each name belongs to. An object's is the one that frees it.
fn modules_by_name(modules: &Files) -> Result<BTreeMap<&str, &str>> {
    let item = Regex::new(r#"(?m)^pub (?:const|struct|type|(?:unsafe )?extern "C" fn) (\w+)"#)?;
    let mut module_of = BTreeMap::new();
    for (path, source) in modules {
        module_of.extend(item.captures_iter(source).map(|it| (it.extract::<1>().1[0], stem(path))));
    }
    for (name, _) in module_of.clone().into_iter().filter(|(_, module)| *module == "objects") {
        let free = |verb| module_of.get(format!("{name}_{verb}").as_str()).copied();
        let module = free("destroy").or(free("pop"));
        module_of.insert(name, module.with_context(|| format!("no function frees a {name}"))?);
    }
    Ok(module_of)
}

/// The text of the comment with which a header or a Rust file starts.
fn opening_comment(source: &str) -> String {
    let lines = source.lines().map_while(|line| {
        ["//!", "//", "/*", " */", " *"].iter().find_map(|marker| line.strip_prefix(marker))
    });
    lines.map(|line| line.trim_end_matches("*/").trim()).collect::<Vec<_>>().join("\n")
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}
