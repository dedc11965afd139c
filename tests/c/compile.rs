//! Part of the build script: compiles the C tests, and lists them for `tests/c_api.rs`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const FOLDER: &str = "tests/c";

pub fn compile(mut build: cc::Build) {
    println!("cargo::rerun-if-changed={FOLDER}");
    if env::var_os("CARGO_CFG_UNIX").is_none() || !Path::new(FOLDER).exists() {
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let mut files: Vec<_> = fs::read_dir(FOLDER).unwrap().map(|it| it.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "c"));
    files.sort();
    fs::write(out.join("c_tests.rs"), files.iter().map(|it| module(it)).collect::<String>())
        .unwrap();
    fs::write(out.join("null_cases.inc"), null_cases()).unwrap();

    build.include(&out).opt_level(0).flag("-pedantic").cargo_metadata(false);
    build.clone().files(&files).compile("c_tests");
    build.cpp(true).std("c++17").file(format!("{FOLDER}/exit.cpp")).compile("c_tests_exit");
    println!("cargo::rustc-link-search=native={}", out.display());
    if env::var("CFLAGS").is_ok_and(|flags| flags.contains("-fsanitize=address,undefined")) {
        println!("cargo::rustc-link-lib=asan\ncargo::rustc-link-lib=ubsan");
    }
}

/// A Rust module with a test for each `TEST(name)` and `TEST_IN(process, name)` in `file`.
fn module(file: &Path) -> String {
    let mut tests = String::new();
    for line in fs::read_to_string(file).unwrap().lines() {
        let inside = |start| line.strip_prefix(start)?.split(')').next();
        if let Some(name) = inside("TEST(") {
            writeln!(tests, "c_test!(plain, {name});").unwrap();
        } else if let Some(both) = inside("TEST_IN(") {
            writeln!(tests, "c_test!({both});").unwrap();
        }
    }
    format!("mod {} {{\n{tests}}}\n", file.file_stem().unwrap().display())
}

/// For each pointer that each function in the header takes, a call in which only that one is null.
fn null_cases() -> String {
    let header = fs::read_to_string("include/cuda_shim.h").unwrap();
    let functions = header.split_once("extern \"C\" {").unwrap().1.lines();
    let code: String = functions.filter(|line| !line.trim().starts_with(['/', '*', '#'])).collect();
    let mut cases = String::new();
    for (head, list) in code.split(");").filter_map(|prototype| prototype.split_once('(')) {
        let function = split_name(head).1;
        // Their streams are optional, and they have a suite of their own.
        if ["cushim_arrow_", "cushim_dlpack_"].iter().any(|it| function.starts_with(it)) {
            continue;
        }
        let parameters: Vec<_> = list.split(',').map(split_name).collect();
        for (index, &(kind, name)) in parameters.iter().enumerate() {
            let is_pointer = kind.contains('*') || ["callback", "release"].contains(&name);
            let may_be_null = ["options", "user_data", "address"].contains(&name)
                || ["_destroy", "_pop", "stream_borrow", "stream_adopt"]
                    .iter()
                    .any(|end| function.ends_with(end) && index == 0);
            if is_pointer && !may_be_null {
                let mut values: Vec<_> = parameters.iter().map(sample).collect();
                values[index] = "NULL".into();
                writeln!(cases, "NULL_CASE({function}, {name}, {});", values.join(", ")).unwrap();
            }
        }
    }
    cases
}

/// A declaration's type and name.
fn split_name(declaration: &str) -> (&str, &str) {
    declaration.split_at(declaration.rfind([' ', '*']).map_or(0, |last| last + 1))
}

/// An argument that is good enough to get past the checks, in the terms of `nulls.c`.
fn sample(&(kind, name): &(&str, &str)) -> String {
    const OBJECTS: &str =
        "context stream event barrier buffer pool image module names kernel graph graph_exec batch";
    let kind = kind.trim().trim_start_matches("const ");
    let object = |end| {
        let noun = kind.strip_prefix("cushim_")?.strip_suffix(end)?;
        OBJECTS.split(' ').find(|known| *known == noun)
    };
    match (object(" *"), object(" *const *"), name) {
        (Some(noun), ..) => noun.into(),
        (_, Some(noun), _) => format!("&{noun}"),
        (.., "name" | "path" | "message") => "\"add\"".into(),
        (.., "callback" | "release") => name.into(),
        (.., "device" | "peer" | "processor") if kind == "int" => "0".into(),
        _ if kind.contains('*') => "scratch()".into(),
        _ => "1".into(),
    }
}
