//! Every public Rust call is in C, and every C call and constant is in C++.
//!
//! `Type::method` is `cushim_type_method` in C, or the field `method` of the struct `cushim_type`.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use regex::Regex;

use super::{abi, rust_api};

/// Patterns over `type::method`, and what C calls them. Every one that matches applies, in order.
const RENAMES: &[(&str, &str)] = &[
    ("^view(_mut)?::", "buffer::"),
    ("^entry::runs_on", "image::entry_runs_on"),
    ("^entry::", "image_entry_info::"),
    ("^layout::", "dlpack_layout::"),
    ("^buffer::new", "buffer::pooled"),
    ("^buffer::try_clone$", "buffer::clone_async"),
    ("^stream::upload_staged(_async)?$", "buffer::upload_staged_async"),
    ("::new$", "::create"),
    ("::borrow_raw$", "::borrow"),
    ("::from_raw(_parts)?$", "::adopt"),
    ("::into_raw_parts$", "::into_raw"),
    ("::(as_slice|as_mut_slice|into_slice)(_while_idle)?$", "::host_data"),
    ("::to_vec$", "::download"),
    ("^arguments::(push|set)_bytes$", "arguments::$1"),
    ("::is_empty$", "::len"),
    ("::(launch|update_kernel)_raw", "::$1"),
    ("^kernel::bind$", "kernel::declare"),
    ("_on_device$", "_async"),
    ("::import_bytes$", "::import"),
    ("::with_shared_bytes$", "::shared_bytes"),
    ("::at_byte$", "::byte_offset"),
    ("::ptx_version$", "::ptx_major"),
    ("^location::is_host_accessible", "pointer_info::is_host_accessible"),
];

/// Rust calls that C has no need of, and why.
const NOT_IN_C: &[(&str, &str)] = &[
    (
        "^((Growing)?Buffer|View|ViewMut)::(slice|split_at|view|from_host_ptr|from_shared|bytes|into_bytes|cast)",
        "C takes an offset and a size in bytes",
    ),
    (
        "^(DevicePtr|Node)::|^Device::(get|all|ordinal|raw)$",
        "these are plain pointers and numbers in C",
    ),
    (
        "^(\\w+Options|LaunchConfig|RawParts|Layout|Array|DLDataType)::(new|of|scalar|with_format|view)$",
        "C writes the fields out",
    ),
    ("^Arrow\\w+::is_released$", "C reads the struct's `release`"),
    (
        "^(Error|ErrorKind|ImageError|Mismatch|Status)::",
        "C has one status, and one text with all of these",
    ),
    ("^Target::", "an entry's target is text and two numbers in C"),
    (
        "^((Stream|Event)::completion|Completion::)",
        "C has no futures; it has the callback beneath them",
    ),
    (
        "^(Stream::start_(upload|download|copy)$|Transfer::)",
        "a transfer makes the `_async` copies safe by owning their buffers, which only Rust can enforce",
    ),
    ("^Stream::capture$", "C has no closures; it begins and ends a capture"),
    (
        "^(Image::loadable|Loadable::)",
        "it prepares bytes for a raw load, as cushim_module_load does itself",
    ),
    ("^image::embedded$", "it serves `cushim inspect`, which C users get as a program"),
];

/// C names that the C++ header has no need to wrap, and why.
const NOT_IN_CPP: &[(&str, &str)] = &[
    ("^CUSHIM_(ERROR|VERSION)", "error::code() and version() give these numbers as they are"),
    ("^CUSHIM_(CODE|DLPACK)_", "they are for fields of C structs that C++ uses as they are"),
];

/// The methods of standard traits.
const STANDARD: &str =
    "::(fmt|clone|eq|hash|default|from|from_str|cmp|partial_cmp|drop|deref|source)$";

pub fn run() -> Result<()> {
    let header = abi::listing("cuda_shim.h")?;
    let names = |pattern: &str, facts: &BTreeSet<String>| -> Result<BTreeSet<String>> {
        let pattern = Regex::new(pattern)?;
        Ok(facts.iter().filter_map(|fact| Some(pattern.captures(fact)?[1].to_owned())).collect())
    };

    let (in_c, standard) =
        (names(r"^(?:fn|field) cushim_([\w:]+\w)", &header)?, Regex::new(STANDARD)?);
    let in_rust = rust_calls()?;
    let renames = RENAMES.iter().map(|(pattern, name)| Ok((Regex::new(pattern)?, *name)));
    let (renames, hump) = (renames.collect::<Result<Vec<_>>>()?, Regex::new("([a-z])([A-Z])")?);
    let mut missing = Vec::new();
    for call in in_rust.iter().filter(|call| !standard.is_match(call)) {
        let snake = hump.replace_all(call, "${1}_$2").to_lowercase();
        let name = renames.iter().fold(snake, |name, (from, to)| from.replace(&name, *to).into());
        if !in_c.contains(&name) && !in_c.contains(&name.replace("::", "_")) {
            missing.push(call.as_str());
        }
    }
    excuse("C", &missing, NOT_IN_C)?;

    let comment = Regex::new("//.*")?;
    let (mut code, folder) = (String::new(), crate::root().join("include/cuda_shim"));
    for file in crate::dist::files(&folder)? {
        code += &comment.replace_all(&fs::read_to_string(folder.join(file))?, "");
    }
    let in_cpp: BTreeSet<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let wanted = names(r"^(?:fn|const) (\w+)", &header)?;
    let missing = wanted.iter().map(String::as_str).filter(|name| !in_cpp.contains(name));
    excuse("C++", &missing.collect::<Vec<_>>(), NOT_IN_CPP)?;
    println!("compared {} Rust calls with C, and {} C names with C++", in_rust.len(), wanted.len());
    Ok(())
}

/// Each function's last two path segments, or its one, with no generic arguments.
fn rust_calls() -> Result<BTreeSet<String>> {
    let (function, generics) =
        (Regex::new(r"^pub (?:\w+ )*fn cuda_shim::([\w:]+)")?, Regex::new("<[^<>]*>")?);
    let mut calls = BTreeSet::new();
    for fact in rust_api::listing("cuda-shim")? {
        let plain = generics.replace_all(&fact, "");
        let Some(path) = function.captures(&plain) else { continue };
        let segments: Vec<_> = path[1].split("::").collect();
        calls.insert(segments[segments.len().saturating_sub(2)..].join("::"));
    }
    ensure!(calls.contains("Stream::wait"), "the listing of the Rust API has another form now");
    Ok(calls)
}

/// Fails for anything missing that has no reason, and for any reason that covers nothing.
fn excuse(language: &str, missing: &[&str], reasons: &[(&str, &str)]) -> Result<()> {
    let mut left = missing.to_vec();
    for (pattern, reason) in reasons {
        let (pattern, before) = (Regex::new(pattern)?, left.len());
        left.retain(|name| !pattern.is_match(name));
        ensure!(
            left.len() < before,
            "nothing is left to excuse by {pattern} ({reason}); remove it"
        );
    }
    ensure!(left.is_empty(), "{language} lacks {left:?}; add them, or a reason in {}", file!());
    Ok(())
}
