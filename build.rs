//! Compiles the C and C++ that the command, the benchmarks and the tests call.

fn main() {
    for watched in ["include", "kernels"] {
        println!("cargo::rerun-if-changed={watched}");
    }
    c().file("kernels/twins.c").compile("twins");
}

/// A compiler for C99 against the public headers.
fn c() -> cc::Build {
    let mut build = cc::Build::new();
    build.include("include").std("c99").warnings(true).extra_warnings(true);
    build
}
