//! Errors, warnings, options, templates, and text as editors save it.

use cuda_shim::ErrorKind;
use cuda_shim::image::{Format, Image};
use cuda_shim::sys::nvrtc::*;

use crate::fixture::*;

const REDUCE: &str = "
    namespace math {
    __constant__ float table[4];
    template <class T, int N> __global__ void reduce(T *x) { *x = T(N * table[1]); }
    }";

/// The ways in which a file may be saved.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let crlf = text.replace('\n', "\r\n");
    let latin_1 = text.chars().map(|letter| u8::try_from(letter).unwrap_or(b'?')).collect();
    let texts =
        [text, &format!("\u{feff}{text}"), &crlf, &format!("\u{feff}{crlf}"), text.trim_end()];
    texts.map(Vec::from).into_iter().chain([latin_1]).collect()
}

#[test]
#[ignore = "needs the compilers"]
fn error_has_the_log_with_the_file_and_line() {
    let project = Project::new();
    project.write("src/bad.h", "\n\n\nint f() { return in_header; }");
    let mut program = project.program("#include \"bad.h\"\n__global__ void g() { in_source; }");
    // The cache asks NVRTC for more, and must not change what the user sees.
    let messages = [1 << 20, 0].map(|limit| {
        let compiled = program.cache_limit(limit).compile(target("sm_90"));
        let error =
            fails(compiled, &["sm_90", "bad.h(4): error", "main.cu(2): error", "in_source"]);
        assert_eq!(error.kind(), ErrorKind::Nvrtc(NVRTC_ERROR_COMPILATION));
        assert_eq!((error.location().file(), error.is_fatal()), (file!(), false));
        error.message().to_owned()
    });
    assert_eq!(messages[0], messages[1]);
    assert_eq!(files_in(&project.path("cache/kernels")).len(), 0);
}

#[test]
#[ignore = "needs the compilers"]
fn error_from_the_assembler_has_its_log() {
    let program = Project::new()
        .program("__global__ void f() { asm volatile(\"nonsense;\"); }")
        .cache_limit(0)
        .clone();
    fails(program.compile(target("sm_80")), &["ptxas", "nonsense"]);
}

#[test]
#[ignore = "needs the compilers"]
fn warnings_can_be_read_cold_and_from_the_cache() {
    let project = Project::new();
    let program = project.program("\n__global__ void f() { int spare; }");
    let (cold, cached) = (ptx(&program), ptx(&program));
    has(cold.log(), &["main.cu(2): warning", "spare"]);
    assert_eq!((cached.is_from_cache(), cached.log()), (true, cold.log()));
    assert_eq!(ptx(program.clone().cache_limit(0)).log(), cold.log());
    assert_eq!(ptx(program.clone().option("-w")).log(), "");
    assert_eq!(ptx(&project.store(1)).log(), "");
}

#[test]
#[ignore = "needs the compilers"]
fn unknown_option_is_named() {
    let compiled = Project::new().store(1).option("--no-such-option").compile(target("sm_80"));
    let error = fails(compiled, &["--no-such-option"]);
    assert_eq!(error.kind(), ErrorKind::Nvrtc(NVRTC_ERROR_INVALID_OPTION));
}

#[test]
#[ignore = "needs the compilers"]
fn defines_and_options_reach_the_compiler() {
    let project = Project::new();
    assert_eq!(value(&ptx(project.program(STORE).define("VALUE", "(40 + 2)"))), 42);
    let standard =
        |option| value(&ptx(project.program(STORE).define("VALUE", "__cplusplus").option(option)));
    assert_eq!([standard("-std=c++14"), standard("-std=c++17")], [201402, 201703]);
}

#[test]
#[ignore = "needs the compilers"]
fn templates_and_variables_are_found_by_name_cold_and_from_the_cache() {
    let project = Project::new();
    let mut program = project.program(REDUCE);
    program
        .instantiate("math::reduce<float, 256>")
        .instantiate("math::reduce<int, 1>")
        .instantiate("&math::table");
    for is_cached in [false, true] {
        let compiled = program.compile(target("sm_80")).unwrap();
        assert_eq!(compiled.is_from_cache(), is_cached);
        let symbols = ["_ZN4math6reduceIfLi256EEEvPT_", "_ZN4math6reduceIiLi1EEEvPT_"];
        assert_eq!(compiled.symbol("math::reduce<float,256>"), Some(symbols[0]));
        assert_eq!(compiled.symbol("math::table"), Some("_ZN4math5tableE"));
        assert_eq!(compiled.symbol("math::reduce<float, 25>"), None);
        let mut kernels = Image::parse(compiled.image()).unwrap().kernel_names();
        kernels.sort();
        assert_eq!(kernels, symbols);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn name_that_is_no_kernel_is_a_compile_error() {
    let project = Project::new();
    fails(
        project.program(REDUCE).instantiate("math::reduse<int, 1>").compile(target("sm_80")),
        &["reduse"],
    );
}

#[test]
#[ignore = "needs the compilers"]
fn target_chooses_the_format() {
    let project = Project::new();
    for (name, format) in
        [("sm_80", Format::Cubin), ("sm_90a", Format::Cubin), ("compute_80", Format::Ptx)]
    {
        let compiled = project.store(1).compile(target(name)).unwrap();
        let image = Image::parse(compiled.image()).unwrap();
        assert_eq!((image.format(), compiled.target()), (format, target(name)));
        assert_eq!(image.kernel_names(), ["store"]);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn source_compiles_the_same_however_it_was_saved() {
    let project = Project::new();
    let text = format!(
        "#define VALUE 4 \\\n + 3 // © Zoë 世界\n/* é\n */ {STORE}__device__ int unused() {{ int spare; return 0; }}\n"
    );
    let compile = |bytes: Vec<u8>| ptx(project.program(bytes).cache_limit(0));
    let plain = compile(text.clone().into());
    assert_eq!(value(&plain), 7);
    for saved in savings(&text).into_iter().map(compile) {
        assert_eq!(saved.image(), plain.image());
        has(saved.log(), &["main.cu(5): warning"]);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn header_compiles_the_same_however_it_was_saved() {
    let text = "#pragma once\n#include \"next.h\" // © Zoë\n#define VALUE FOUR \\\n + 3\n__device__ int once;\n";
    for saved in savings(text) {
        let project = Project::new();
        project.write("lib/value.h", &saved);
        project.write("lib/next.h", "\u{feff}#define FOUR 4\r\n");
        let mut on_disk = project.store_after("#include <value.h>\n#include \"../lib/value.h\"");
        misses_then_hits(on_disk.include_dir(project.path("lib")), 7);
        assert_eq!(value(&ptx(on_disk.clone().cache_limit(0))), 7);
        project.write("lib/next.h", "\u{feff}#define FOUR 5\r\n");
        misses_then_hits(&on_disk, 8);

        let mut in_memory = project.store_after("#include <value.h>");
        misses_then_hits(in_memory.header("value.h", saved).header("next.h", "#define FOUR 4"), 7);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn error_in_a_marked_header_has_its_file_and_line() {
    let project = Project::new();
    project.write("src/bad.h", "\u{feff}\r\nint x = missing;\r\n");
    let place = format!("src{}bad.h(2): error", std::path::MAIN_SEPARATOR);
    fails(project.program("#include \"bad.h\"").compile(target("sm_80")), &[&place]);
}

#[test]
#[ignore = "needs the compilers"]
fn text_that_is_not_utf_8_is_refused_with_the_cure() {
    let project = Project::new();
    let wide: Vec<_> =
        format!("\u{feff}{STORE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let error = fails(
        project.program(wide).compile(target("sm_80")),
        &["main.cu", "UTF-16", "save it as UTF-8"],
    );
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    fails(project.store(1).option("-DA=\0").compile(target("sm_80")), &["option", "NUL"]);
    fails(project.store(1).header("", "").compile(target("sm_80")), &["empty name"]);
}
