//! The tests in `tests/cpp`, for `tests/cpp_api.rs`.

use std::fmt::Write;

use crate::{compiler, lines_for_target, sources, watched};

/// Compiles each file that has a `TEST(name)`, and gives `$test!(file, name)` for each of those.
pub fn compile() -> String {
    let mut calls = String::new();
    let [mut throwing, mut aborting] = ["-fexceptions", "-fno-exceptions"].map(|flag| {
        let mut build = compiler();
        build.cpp(true).std("c++17").flag(flag).opt_level(0);
        build
    });
    for file in sources(&watched("tests/cpp"), "cpp") {
        let lines = lines_for_target(&file);
        let names = lines.iter().filter_map(|line| line.strip_prefix("TEST(")?.split(')').next());
        let names: Vec<_> = names.collect();
        let stem = file.file_stem().unwrap().display();
        for name in &names {
            writeln!(calls, "$test!({stem}, {name});").unwrap();
        }
        if file.ends_with("no_exceptions.cpp") {
            aborting.file(&file);
        } else if !names.is_empty() {
            throwing.file(&file);
        }
    }
    throwing.compile("cpp_suite");
    aborting.compile("cpp_suite_without_exceptions");
    calls
}
