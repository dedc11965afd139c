//! Compiles the C and C++ that the command, the benchmarks and the tests call.

fn main() {
    for watched in ["include", "kernels"] {
        println!("cargo::rerun-if-changed={watched}");
    }
    c().file("kernels/twins.c").compile("twins");
    exchange_tests();
    measured_callers();
}

/// A compiler for C99 against the public headers.
fn c() -> cc::Build {
    let mut build = cc::Build::new();
    build.include("include").std("c99").warnings(true).extra_warnings(true);
    build
}

/// The C half of `tests/exchange`, which links it by name.
fn exchange_tests() {
    let file = "tests/exchange/from_c.c";
    println!("cargo::rerun-if-changed={file}");
    c().file(file).cargo_metadata(false).compile("exchange_tests");
}

/// The study's callers in C. They are optimised in every profile, so that no baseline is slow.
fn measured_callers() {
    println!("cargo::rerun-if-changed=src/study/c");
    println!(
        "cargo::rustc-env=CUSHIM_OPT_LEVEL={}",
        std::env::var("OPT_LEVEL").unwrap_or_default()
    );
    c().files(["src/study/c/direct.c", "src/study/c/abi.c"]).opt_level(2).compile("study");
}
