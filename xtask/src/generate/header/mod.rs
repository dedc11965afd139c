//! `include/cuda_shim.h`, which cbindgen writes from the C ABI's crate.

mod handle_calls;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use regex::Regex;

use super::{Files, files_under};
use crate::rewrite::replace;

const SOURCES: &str = "cuda-shim/capi/src";

/// What `CUstream` and the like point to. Naming the tags needs no CUDA header, and no cast.
const DRIVER_TAGS: [&str; 12] = [
    "CUctx_st",
    "CUevent_st",
    "CUfunc_st",
    "CUgraphExec_st",
    "CUgraphNode_st",
    "CUgraph_st",
    "CUgreenCtx_st",
    "CUkern_st",
    "CUlib_st",
    "CUmemPoolHandle_st",
    "CUmod_st",
    "CUstream_st",
];

/// DLPack's and Arrow's, named so for the same reasons.
const EXCHANGE_TAGS: [&str; 3] = ["ArrowDeviceArray", "ArrowSchema", "DLManagedTensorVersioned"];

/// Marks the first function of each module, with that module's own documentation.
const TOPIC: &str = "@topic ";

pub fn files() -> Result<Files> {
    let copy = tempfile::tempdir()?;
    for (name, source) in sources()? {
        let to = copy.path().join(name);
        fs::create_dir_all(to.parent().context("a source has no folder")?)?;
        fs::write(to, source)?;
    }
    let mut header = Vec::new();
    let builder = Builder::new().with_config(config()).with_src(copy.path().join("lib.rs"));
    builder.generate()?.write(&mut header);
    Ok(vec![("include/cuda_shim.h".into(), tidy(&String::from_utf8(header)?)?)])
}

/// The C ABI's source files as cbindgen reads them, each with its path from the crate's `src`.
pub fn sources() -> Result<Files> {
    let folder = crate::root().join(SOURCES);
    let definition = fs::read_to_string(folder.join(handle_calls::DEFINITION))?;
    let source = |path: &PathBuf| {
        let name = path.strip_prefix(&folder)?;
        let source = handle_calls::expand(&definition, &fs::read_to_string(path)?)?;
        Ok((name.to_owned(), for_cbindgen(name, &source)?))
    };
    files_under(&folder)?.iter().map(source).collect()
}

/// Spells out the aliases that cbindgen would turn into typedefs.
fn for_cbindgen(name: &Path, source: &str) -> Result<String> {
    if name == Path::new("boundary.rs") || name == Path::new(handle_calls::DEFINITION) {
        return Ok(String::new());
    }
    let source =
        replace(source, r"pub type (cushim_\w+) = (cuda_shim|crate)::.*;", "pub struct $1;")?;
    let source = replace(&source, r"\bOut<([^<>]+)>", "*mut $1")?;
    let source = replace(&source, r"\bNew<([^<>]+)>", "*mut *mut $1")?;
    let topic = source.lines().map_while(|line| line.strip_prefix("//! "));
    let topic: String = topic.map(|line| format!("/// {TOPIC}{line}\n")).collect();
    let first = Regex::new(r"(?m)(^///.*\n)+#\[unsafe\(no_mangle\)\]")?.find(&source);
    let (before, after) = source.split_at(first.map_or(0, |found| found.start()));
    Ok(if first.is_some() { [before, &topic, after].concat() } else { source.clone() })
}

fn config() -> Config {
    let [major, minor, patch] = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    let foreign = [&DRIVER_TAGS[..], &EXCHANGE_TAGS].concat();
    let tags: String = foreign.iter().map(|tag| format!("\nstruct {tag};")).collect();
    let mut config = Config {
        language: Language::C,
        cpp_compat: true,
        style: Style::Both,
        usize_is_size_t: true,
        line_length: 100,
        tab_width: 4,
        documentation_style: DocumentationStyle::Cxx,
        header: Some(include_str!("preamble.h").trim_end().into()),
        include_guard: Some("CUDA_SHIM_H".into()),
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(Into::into).into(),
        after_includes: Some(format!(
            "\n/// The first number of this header's version.\n\
         #define CUSHIM_VERSION_MAJOR {major}\n\
         /// The second number of this header's version.\n\
         #define CUSHIM_VERSION_MINOR {minor}\n\
         /// The third number of this header's version.\n\
         #define CUSHIM_VERSION_PATCH {patch}\n\
         /// This header's version as one number. `cushim_version` gives the library's.\n\
         #define CUSHIM_VERSION \\\n    \
         (CUSHIM_VERSION_MAJOR * 10000 + CUSHIM_VERSION_MINOR * 100 + CUSHIM_VERSION_PATCH)\n{tags}"
        )),
        trailer: Some("#include \"cuda_shim_macros.h\"".into()),
        ..Config::default()
    };
    config.export.rename =
        foreign.into_iter().map(|tag| (tag.into(), format!("struct {tag}"))).collect();
    config
}

fn tidy(header: &str) -> Result<String> {
    // Only a struct's own definition needs its tag.
    let header = replace(header, r"(typedef struct cushim_)|struct (cushim_)", "$1$2")?;
    let header = replace(&header, r"(?m)^(#define \w+) (-\d+)$", "$1 ($2)")?;
    let topics = Regex::new(&format!(r"(?m)(^/// {TOPIC}.*\n)+"))?;
    let header = topics.replace_all(&header, |found: &regex::Captures| {
        let text = found[0].replace(&format!("/// {TOPIC}"), " * ");
        format!("/* {}\n{text} */\n\n", "=".repeat(97))
    });
    Ok(header.into_owned())
}
