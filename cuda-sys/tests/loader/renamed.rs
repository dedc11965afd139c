//! Copies in the process that a packager has renamed, and libraries that only look like them.

use std::fs;

use crate::machine::{Machine, assert_has};

/// What a search finds after `file` is loaded, on a machine that also has both libraries installed.
fn found_beside(library: &str, file: &str, flags: &[&str]) -> String {
    let machine = Machine::new().library("lib/libcuda.so.1", 13000);
    let machine = machine.library("lib/libcudart.so.13", 13000);
    for (script, version) in [("real", "libcudart.so.12"), ("other", "libtracer.so.12")] {
        fs::write(machine.path(script), format!("{version} {{ global: *; }};")).unwrap();
    }
    let root = machine.path("").display().to_string();
    let flags: Vec<_> = flags.iter().map(|flag| flag.replace("@/", &root)).collect();
    let soname = format!("-Wl,-soname,{file}");
    let flags: Vec<_> = flags.iter().chain([&soname]).map(String::as_str).collect();
    let machine = machine.library_with(file, 12060, &flags);
    machine.run("LD_LIBRARY_PATH=@/lib", &format!("preload=@/{file} {library} load"))
}

#[test]
fn copy_with_a_hash_in_its_name_is_used() {
    for (library, file) in [
        ("runtime", "libcudart-d0da41ae.so.12"),
        ("runtime", "libcudart-d0da41ae-0badf00d.so.12.6.77"),
        ("driver", "libcuda-9335f6a2.so.1"),
    ] {
        assert_has(&found_beside(library, file, &[]), &["Process Some(12060)", file]);
    }
}

#[test]
#[cfg(unix)]
fn copy_with_any_name_is_known_by_its_contents() {
    for (library, mark) in [("runtime", "-Wl,--version-script=@/real"), ("driver", "-DDEBUGGER")] {
        assert_has(&found_beside(library, "vendored.so", &[mark]), &["Process Some(12060)"]);
    }
}

#[test]
fn look_alike_is_passed_over() {
    let other_version: &[_] = if cfg!(unix) { &["-Wl,--version-script=@/other"] } else { &[] };
    for (library, file, flags) in [
        ("runtime", "libcudart-tracer.so.12", other_version),
        ("runtime", "libcudart_wrapper.so.12", &[]),
        ("driver", "libcuda_shim.so.0", &[]),
        ("driver", "libcudart-d0da41ae.so.12", &[]),
        ("driver", "libcuda-9335f6a2.so.1", &["-DSTATUS=34"]),
    ] {
        assert_has(&found_beside(library, file, flags), &["System Some(13000)"]);
    }
}
