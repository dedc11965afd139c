//! Where headers are found.

use crate::fixture::*;

#[test]
#[ignore = "needs the compilers"]
fn headers_are_found_in_order_memory_then_beside_the_source_then_each_folder() {
    let project = Project::new();
    let mut program = project.store_after("#include \"value.h\"");
    program.include_dir(project.path("first")).include_dir(project.path("sécond, with spaces"));
    for (folder, number) in [("sécond, with spaces", 1), ("first", 2), ("src", 3)] {
        project.define(&format!("{folder}/value.h"), number);
        misses_then_hits(&program, number);
    }
    misses_then_hits(program.header("value.h", "#define VALUE 4"), 4);
    misses_then_hits(program.header("value.h", "#define VALUE 5"), 5);
}

#[test]
#[ignore = "needs the compilers"]
fn missing_header_is_named_and_found_once_it_is_there() {
    let project = Project::new();
    let program = project.store_after("#include \"later.h\"");
    fails(program.compile(target("sm_80")), &["main.cu(1)", "later.h"]);
    project.define("src/later.h", 1);
    misses_then_hits(&program, 1);
}

#[test]
#[ignore = "needs the compilers"]
fn cudas_own_headers_are_found_and_their_users_are_cached() {
    let project = Project::new();
    for (header, size) in [
        ("cuda_fp16.h", "sizeof(__half2)"),
        ("cuda_bf16.h", "sizeof(__nv_bfloat162)"),
        ("cuda/std/cstdint", "sizeof(cuda::std::int32_t)"),
        ("cuda/atomic", "sizeof(cuda::atomic<int>)"),
        ("mma.h", "sizeof(nvcuda::wmma::layout_t)"),
        ("cooperative_groups.h", "sizeof(cooperative_groups::this_thread_block().size())"),
    ] {
        println!("{header}");
        misses_then_hits(
            project.store_after(&format!("#include <{header}>")).define("VALUE", size),
            4,
        );
    }
}

#[test]
#[ignore = "needs the compilers"]
fn users_folder_comes_before_cudas() {
    let project = Project::new();
    project.define("own/cuda_fp16.h", 9);
    misses_then_hits(
        project.store_after("#include <cuda_fp16.h>").include_dir(project.path("own")),
        9,
    );
}

#[test]
#[ignore = "needs the compilers"]
fn folders_are_searched_however_they_are_spelt_and_other_options_are_left_alone() {
    let project = Project::new();
    project.define("données/other.h", 1);
    project.define("données2/sub/value.h", 2);
    project.define("last/sub/value.h", 3);
    let option = |folder: &str| format!("-I{}", project.path(folder).display());
    let mut by_option = project.store_after("#include \"sub/value.h\"");
    let mut canonical = by_option.clone();
    by_option.option(option("données")).option(option("données2")).option(option("last"));
    misses_then_hits(&by_option, 2);
    canonical.include_dir(project.path("données2").canonicalize().unwrap());
    misses_then_hits(canonical.include_dir(project.path("last")), 2);

    let text = project.path("données").display().to_string().replace('\\', "/");
    let mut measuring = project.store_after("#define VALUE sizeof(TEXT)");
    measuring.option(format!("-I{text}")).define("TEXT", format!("\"{text}\""));
    misses_then_hits(&measuring, text.len() as u32 + 1);
}
