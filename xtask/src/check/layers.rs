//! Imports go one way in `cuda-shim`'s core and in `cuda-fake`.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use regex::Regex;

/// The top-level modules, in order. All others are wrappers, which come last and may use one another.
const CORE: [&str; 6] = ["process", "error", "driver", "device", "context", "handle"];

/// The fake's top-level modules, in order: its vocabulary, its objects, what it does with them, its
/// entry points, and what a test calls. A module that is not listed comes last.
#[rustfmt::skip]
const FAKE: [&str; 27] = [
    "symbols", "system", "names", "thread", "trace", "findings", "error", "pointers", "handle", "config",
    "image", "state", "race", "patcher", "driver", "call",
    "model", "process", "c_kernel", "setup",
    "entry", "abi", "api", "resolve",
    "control", "hold", "harness",
];

pub fn run() -> Result<()> {
    check_order(&sources("cuda-shim/src")?, &CORE)?;
    let fake = sources("cuda-fake/src")?;
    check_order(&fake, &FAKE)?;
    let circle = in_circles(&fake)?;
    ensure!(circle.is_empty(), "these files of the fake import one another: {circle:?}");
    Ok(())
}

/// Each file's text, by its path inside the folder.
type Sources = BTreeMap<String, String>;

fn sources(folder: &str) -> Result<Sources> {
    let folder = crate::root().join(folder);
    let read = |file: std::path::PathBuf| {
        Ok((file.to_string_lossy().into_owned(), fs::read_to_string(folder.join(&file))?))
    };
    crate::dist::files(&folder)?.into_iter().map(read).collect()
}

fn check_order(sources: &Sources, layers: &[&str]) -> Result<()> {
    let (mut faults, mut missing) = (Vec::new(), layers.to_vec());
    for (name, text) in sources {
        let module = name.split(['/', '.']).next().unwrap_or_default();
        let Some(layer) = layers.iter().position(|layer| *layer == module) else { continue };
        missing.retain(|layer| *layer != module);
        let used = top_level_names(text)?;
        let later = used.iter().filter(|used| !layers[..=layer].contains(&used.as_str()));
        faults.extend(later.map(|used| format!("{name} uses crate::{used}")));
    }
    ensure!(missing.is_empty(), "found no file of the layers {missing:?}; have they moved?");
    ensure!(
        faults.is_empty(),
        "a layer may name only itself and those before it in {layers:?}:\n  {}",
        faults.join("\n  ")
    );
    Ok(())
}

/// The files that are in a circle of imports, or that import from one.
fn in_circles(sources: &Sources) -> Result<Vec<&str>> {
    let (comment, path) =
        (Regex::new("//.*")?, Regex::new(r"\b(crate|super)::(\w+)?(?:::(\w+))?")?);
    let mut imports = BTreeMap::new();
    for (name, text) in sources.iter().filter(|(name, _)| *name != "lib.rs") {
        let (code, folder) = (
            comment.replace_all(text, ""),
            name.rsplit_once('/').map_or(&name[..], |(folder, _)| folder),
        );
        let files = path.captures_iter(&code).filter_map(|found| {
            let part = |index| found.get(index).map_or("", |part| part.as_str());
            let (top, file) =
                if &found[1] == "crate" { (part(2), part(3)) } else { (folder, part(2)) };
            let candidates =
                [format!("{top}/{file}.rs"), format!("{top}/mod.rs"), format!("{top}.rs")];
            candidates.into_iter().find(|file| sources.contains_key(file))
        });
        let mut files: Vec<_> = files.filter(|file| file != name).collect();
        if name.ends_with("/mod.rs") {
            let children =
                sources.keys().filter(|it| *it != name && it.starts_with(&format!("{folder}/")));
            files.extend(children.cloned());
        }
        imports.insert(name.as_str(), files);
    }
    // Take away the files that import none of the rest, until there are no more.
    while let Some((&name, _)) = imports
        .iter()
        .find(|(_, files)| files.iter().all(|file| !imports.contains_key(file.as_str())))
    {
        imports.remove(name);
    }
    Ok(imports.into_keys().collect())
}

/// What follows each `crate::` in the code. A re-export counts as its own name, so it is refused too.
/// A macro's `$crate::` is left out, since that code is part of whoever calls the macro.
fn top_level_names(source: &str) -> Result<Vec<String>> {
    let code = Regex::new("//.*")?.replace_all(source, "");
    let path = Regex::new(r"[^$\w]crate::(\w+|\{[^;]*\};)")?;
    let item = Regex::new(r"(?:^|[{,])\s*(\w+)")?;
    let groups = path.captures_iter(&code).map(|found| found[1].to_owned()).collect::<Vec<_>>();
    let items = groups.iter().flat_map(|group| item.captures_iter(group));
    Ok(items.map(|found| found[1].to_owned()).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_and_lists_are_found_and_comments_are_not() {
        let source =
            "use crate::{Stream,\n driver};\n/// [`crate::Event`]\nf(crate::error::X, $crate::Y);";
        assert_eq!(super::top_level_names(source).unwrap(), ["Stream", "driver", "error"]);
    }

    fn sources(files: &[(&str, &str)]) -> super::Sources {
        files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect()
    }

    #[test]
    fn import_from_a_later_layer_is_refused() {
        let files = sources(&[("a.rs", " use crate::b::X;"), ("b/c.rs", "")]);
        assert!(super::check_order(&files, &["b", "a"]).is_ok());
        let error = super::check_order(&files, &["a", "b"]).unwrap_err().to_string();
        assert!(error.ends_with("a.rs uses crate::b"), "{error}");
    }

    #[test]
    fn circle_within_a_folder_is_found() {
        let line = sources(&[("a/b.rs", "use crate::a::c::X;"), ("a/c.rs", ""), ("d.rs", "")]);
        assert!(super::in_circles(&line).unwrap().is_empty());
        let mut circle = line;
        circle.insert("a/c.rs".into(), "use super::b::Y;".into());
        assert_eq!(super::in_circles(&circle).unwrap(), ["a/b.rs", "a/c.rs"]);
    }
}
