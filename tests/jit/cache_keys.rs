//! Whatever changes the result misses the cache, and nothing else does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, thread};

use cuda_shim::jit::{Output, Program};
use cuda_shim::sys::Library;

use crate::fixture::*;
use crate::runner::{self, isolated};

const INCLUDE: &str = "#include \"value.h\"";

#[test]
#[ignore = "needs the compilers"]
fn every_part_of_a_request_is_in_the_key() {
    let project = Project::new();
    let base = project.store(1);
    let with = |change: fn(&mut Program) -> &mut Program| change(&mut base.clone()).clone();
    let mut renamed = Program::new("other.cu", format!("#define VALUE 1\n{STORE}"));
    let requests = [
        (base.clone(), "compute_80"),
        (base.clone(), "compute_86"),
        (base.clone(), "sm_80"),
        (project.store(2), "compute_80"),
        (renamed.cache_dir(project.path("cache")).clone(), "compute_80"),
        (with(|it| it.option("--use_fast_math")), "compute_80"),
        (with(|it| it.define("A", 1)), "compute_80"),
        (with(|it| it.define("A", 2)), "compute_80"),
        (with(|it| it.include_dir("more")), "compute_80"),
        (with(|it| it.header("a.h", "")), "compute_80"),
        (with(|it| it.header("a.h", " ")), "compute_80"),
        (with(|it| it.header("b.h", "")), "compute_80"),
        (with(|it| it.instantiate("store")), "compute_80"),
        (with(|it| it.output(Output::Relocatable)), "compute_80"),
        (with(|it| it.output(Output::Lto)), "compute_80"),
    ];
    for is_cached in [false, true] {
        for (index, (program, name)) in requests.iter().enumerate() {
            let compiled = program.compile(target(name)).unwrap();
            assert_eq!(
                (compiled.is_from_cache(), compiled.why_not_cached()),
                (is_cached, None),
                "request {index}"
            );
        }
    }
}

#[test]
#[ignore = "needs the compilers"]
fn another_compiler_does_not_share_entries() {
    const FOLDER: &str = "CUSHIM_TEST_CACHE";
    let mut program = Program::new("a.cu", STORE);
    program.define("VALUE", 1);
    if runner::is_child() {
        return println!(
            "hit: {}",
            ptx(program.cache_dir(env::var_os(FOLDER).unwrap())).is_from_cache()
        );
    }
    let (project, nvrtc) = (Project::new(), Library::Nvrtc.load().unwrap().path().unwrap());
    misses_then_hits(program.cache_dir(project.path("cache")), 1);
    // The copy gets another time, as a release with the same version number would.
    let copy = project.path("lib").join(nvrtc.file_name().unwrap());
    fs::create_dir(project.path("lib")).and_then(|()| fs::copy(nvrtc, &copy)).unwrap();
    fs::File::options()
        .write(true)
        .open(&copy)
        .unwrap()
        .set_modified(std::time::SystemTime::now())
        .unwrap();
    for (library, said) in [(nvrtc, "hit: true"), (&copy, "hit: false")] {
        let mut child = runner::this_test();
        let output = child
            .env("CUDA_SYS_NVRTC", library)
            .env(FOLDER, project.path("cache"))
            .output()
            .unwrap();
        has(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), &[said]);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn edit_to_a_nested_header_misses_even_with_its_size_and_time_kept() {
    let project = Project::new();
    project.write("src/value.h", "#include \"deep/inner.h\"");
    project.define("src/deep/inner.h", 1);
    let (program, inner) = (project.store_after(INCLUDE), project.path("src/deep/inner.h"));
    misses_then_hits(&program, 1);
    let time = inner.metadata().unwrap().modified().unwrap();
    project.define("src/deep/inner.h", 2);
    fs::File::open(&inner).unwrap().set_modified(time).unwrap();
    project.let_the_clock_tick();
    misses_then_hits(&program, 2);
    fs::remove_file(inner).unwrap();
    fails(program.compile(target("compute_80")), &["inner.h"]);
}

#[test]
#[ignore = "needs the compilers"]
fn header_written_again_with_the_same_bytes_still_hits() {
    let project = Project::new();
    project.define("src/value.h", 1);
    misses_then_hits(&project.store_after(INCLUDE), 1);
    project.define("src/value.h", 1);
    project.write("src/unrelated.h", "");
    hits(&project.store_after(INCLUDE), 1);
}

#[test]
#[ignore = "needs the compilers"]
fn new_header_that_shadows_a_nested_one_misses() {
    let project = Project::new();
    project.write("outer/outer.h", "#include \"sub/value.h\"");
    project.define("last/sub/value.h", 1);
    let mut program = project.store_after("#include <outer.h>");
    for folder in ["first", "outer", "last"] {
        program.option(format!("-I{}", project.path(folder).display()));
    }
    misses_then_hits(&program, 1);
    project.define("first/sub/value.h", 2);
    misses_then_hits(&program, 2);
    project.define("outer/sub/value.h", 3);
    misses_then_hits(&program, 3);
}

#[test]
#[ignore = "needs the compilers"]
#[cfg(unix)]
fn link_that_is_pointed_elsewhere_misses() {
    let project = Project::new();
    project.define("1/value.h", 1);
    project.define("2/value.h", 2);
    for number in [1, 2] {
        std::os::unix::fs::symlink(number.to_string(), project.path("new")).unwrap();
        fs::rename(project.path("new"), project.path("src")).unwrap();
        project.let_the_clock_tick();
        misses_then_hits(&project.store_after(INCLUDE), number);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn copy_of_a_once_only_header_that_becomes_a_link_misses() {
    let project = Project::new();
    let (one, other, text) =
        (project.path("src/a.h"), project.path("src/b.h"), "#pragma once\n+ 1");
    project.write("src/a.h", text);
    project.write("src/b.h", text);
    let program = project.store_after("enum { VALUE = 10\n#include \"a.h\"\n#include \"b.h\"\n};");
    misses_then_hits(&program, 12);
    for link in [
        fs::hard_link,
        #[cfg(unix)]
        std::os::unix::fs::symlink,
    ] {
        fs::remove_file(&other).and_then(|()| link(&one, &other)).unwrap();
        project.let_the_clock_tick();
        let fresh = value(&ptx(program.clone().cache_limit(0)));
        // NVRTC for Windows reads both links, at least under Wine.
        assert!(fresh == 11 || cfg!(windows), "{fresh}");
        misses_then_hits(&program, fresh);
        fs::remove_file(&other).unwrap();
        project.write("src/b.h", text);
        misses_then_hits(&program, 12);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn header_that_is_only_tested_for_counts() {
    let project = Project::new();
    project.write("lib/other.h", "");
    let mut program = project.store_after(
        "#if __has_include(<flag.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif",
    );
    misses_then_hits(program.include_dir(project.path("lib")), 1);
    project.write("lib/flag.h", "");
    misses_then_hits(&program, 2);
    fs::remove_file(project.path("lib/flag.h")).unwrap();
    project.let_the_clock_tick();
    misses_then_hits(&program, 1);
}

#[test]
#[ignore = "needs the compilers"]
fn relative_paths_follow_the_current_folder() {
    isolated(|| {
        let project = Project::new();
        let mut included = Program::new("main.cu", format!("{INCLUDE}\n{STORE}"));
        let mut ahead = project.program(STORE);
        included.cache_dir(project.path("cache"));
        ahead.option("--pre-include=value.h");
        for number in [1, 2] {
            project.define(&format!("{number}/value.h"), number);
            env::set_current_dir(project.path(&number.to_string())).unwrap();
            misses_then_hits(&included, number);
            misses_then_hits(&ahead, number);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn what_the_cache_cannot_follow_is_compiled_each_time() {
    let project = Project::new();
    is_not_cached(&project.store_after("#define VALUE sizeof __TIME__"), 9, "__TIME__");
    is_not_cached(project.program(STORE).define("VALUE", "sizeof __DATE__"), 12, "__DATE__");
    let indirect = "#define NAME <a.h>\n#if !__has_include(NAME)\n#define VALUE 1\n#endif";
    is_not_cached(&project.store_after(indirect), 1, "__has_include");
    is_not_cached(
        project.store(1).option("-Xptxas=--no-such-option"),
        1,
        "may read or write a file",
    );
    is_not_cached(project.store(1).option("-Ifolder\n"), 1, "white space");
    is_not_cached(project.store(1).include_dir("folder "), 1, "white space");
    assert_eq!(project.entries().len(), 0);
}

#[test]
#[ignore = "needs the compilers"]
fn header_that_changes_during_compiles_never_leaves_a_wrong_entry() {
    let project = Project::new();
    let replace = |number: u32| {
        fs::write(project.path("next.h"), format!("#define VALUE {number}\n")).unwrap();
        // It is as old as a file that was written long before it was moved into place.
        let next = fs::File::options().write(true).open(project.path("next.h"));
        next.and_then(|file| {
            file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30))
        })
        .unwrap();
        project.rename("next.h", "src/value.h");
    };
    project.define("src/value.h", 1);
    for round in 0..10 {
        let mut program = project.store_after(INCLUDE);
        program.define("ROUND", round);
        let is_done = AtomicBool::new(false);
        let last = thread::scope(|scope| {
            let editor = scope.spawn(|| {
                let mut number = 1000 * round;
                while !is_done.load(Ordering::Relaxed) {
                    number += 1;
                    replace(number);
                    thread::sleep(std::time::Duration::from_millis((round + 1).into()));
                }
                number
            });
            let compiled = program.compile(target("compute_80"));
            is_done.store(true, Ordering::Relaxed);
            if let Err(error) = compiled {
                // Windows has a moment in which the file can't be opened.
                assert!(cfg!(windows) && error.message().contains("cannot open"), "{error}");
            }
            editor.join().unwrap()
        });
        replace(last);
        assert_eq!(value(&ptx(&program)), last);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn folder_that_is_swapped_during_a_compile_never_leaves_a_wrong_entry() {
    let project = Project::new();
    project.define("lib/value.h", 1);
    project.define("next/value.h", 2);
    let mut program = project.store_after("#include <value.h>\n#include <cuda_fp16.h>");
    program.include_dir(project.path("lib"));
    let time_one = || {
        let start = std::time::Instant::now();
        ptx(program.clone().cache_limit(0));
        start.elapsed()
    };
    // The result must be right at any moment, but only one within the compile puts it to the test.
    let halfway = time_one().min(time_one()) / 2;
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(halfway);
            project.rename("lib", "old");
            project.rename("next", "lib");
            project.write("lib/done", "");
        });
        if let Err(error) = program.compile(target("compute_80")) {
            has(error.message(), &["value.h"]);
        }
    });
    assert_eq!(value(&ptx(&program)), 2);
}

#[test]
#[ignore = "needs the compilers"]
fn other_work_in_a_folder_above_the_headers_does_not_keep_a_result_out() {
    let project = Project::new();
    project.define("quiet/busy/lib/value.h", 1);
    let other = project.path("quiet/busy/other");
    let compile = |round: u32| {
        let mut program = project.store_after(INCLUDE);
        ptx(program.include_dir(project.path("quiet/busy/lib")).define("ROUND", round))
    };
    thread::scope(|scope| {
        let compiles = scope.spawn(|| Vec::from_iter((0..10).map(compile)));
        while !compiles.is_finished() {
            fs::create_dir(&other).and_then(|()| fs::remove_dir(&other)).unwrap();
        }
        compiles.join().unwrap().iter().for_each(|it| assert_eq!(it.why_not_cached(), None));
    });
}
