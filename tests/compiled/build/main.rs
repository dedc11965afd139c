//! Compiles `tests/c`, `tests/cpp` and the C half of `tests/exchange`, and lists their tests.

mod c;
mod cpp;
mod null_cases;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    println!("cargo::rustc-link-search=native={}", out.display());
    // `cc` would say this itself, but for `cargo_metadata(false)` below.
    for variable in ["CC", "CXX", "CFLAGS", "CXXFLAGS"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    c::compiler().file(watched("tests/exchange/from_c.c")).compile("exchange_suite");
    let mut lists = String::new();
    // They use POSIX threads and descriptors, which MinGW has.
    if env::var("CARGO_CFG_TARGET_ENV").as_deref() != Ok("msvc") {
        lists += &list_macro("for_each_c_test", &c::compile(&out));
        lists += &list_macro("for_each_cpp_test", &cpp::compile());
    }
    fs::write(out.join("lists.rs"), lists).expect("OUT_DIR is writable");
}

/// A compiler that finds the public headers. Cargo is not told to link its output, since each test
/// program links only its own library.
fn compiler() -> cc::Build {
    let mut build = cc::Build::new();
    build.include(watched("include")).cargo_metadata(false);
    build
}

/// A path in the repository. Cargo runs this script again when anything under it changes.
fn watched(path: &str) -> PathBuf {
    let path = Path::new("../..").join(path);
    println!("cargo::rerun-if-changed={}", path.display());
    path
}

/// The files in `folder` that have this extension, sorted.
fn sources(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == extension));
    files.sort();
    files
}

/// The lines of `file`. On Windows it leaves out those from `#ifndef _WIN32` to the next `#endif`.
fn lines_for_target(file: &Path) -> Vec<String> {
    let (is_windows, mut is_left_out) = (env::var_os("CARGO_CFG_WINDOWS").is_some(), false);
    let is_kept = |line: &&str| {
        is_left_out = (is_left_out || is_windows && *line == "#ifndef _WIN32") && *line != "#endif";
        !is_left_out
    };
    fs::read_to_string(file).unwrap().lines().filter(is_kept).map(str::to_owned).collect()
}

/// The source of a macro that expands to `calls`, in which `$test` is the macro that it is given.
fn list_macro(name: &str, calls: &str) -> String {
    format!(
        "/// Calls the given macro for each test.\n\
         #[macro_export]\n\
         macro_rules! {name} {{ ($test:ident) => {{\n{calls}}} }}\n"
    )
}
