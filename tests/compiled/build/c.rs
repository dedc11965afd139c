//! The tests in `tests/c`, for `tests/c_api.rs`.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::{lines_for_target, null_cases, sources, watched};

/// A compiler for C99, with warnings.
pub fn compiler() -> cc::Build {
    let mut build = crate::compiler();
    build.std("c99").warnings(true).extra_warnings(true);
    build
}

/// Compiles them, and gives a Rust module for each file.
pub fn compile(out: &Path) -> String {
    let header = fs::read_to_string(watched("include/cuda_shim.h")).unwrap();
    fs::write(out.join("null_cases.inc"), null_cases::of(&header)).unwrap();

    let (folder, mut build) = (watched("tests/c"), compiler());
    let files = sources(&folder, "c");
    build.include(out).opt_level(0).flag("-pedantic");
    build.clone().files(&files).compile("c_suite");
    build.cpp(true).std("c++17").file(folder.join("exit.cpp")).compile("c_suite_exit");
    files.iter().map(|file| module(file)).collect()
}

/// A module with `$test!(process, name)` for each `TEST(name)` and `TEST_IN(process, name)` in `file`.
fn module(file: &Path) -> String {
    let mut tests = String::new();
    for line in lines_for_target(file) {
        let inside = |start| line.strip_prefix(start)?.split(')').next();
        if let Some(name) = inside("TEST(") {
            writeln!(tests, "$test!(plain, {name});").unwrap();
        } else if let Some(both) = inside("TEST_IN(") {
            writeln!(tests, "$test!({both});").unwrap();
        }
    }
    format!("mod {} {{\n{tests}}}\n", file.file_stem().unwrap().display())
}
