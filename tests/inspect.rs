//! `cushim inspect`, run as a user runs it.

#[expect(dead_code, reason = "the readers' own tests use the rest")]
#[path = "../cuda-shim/tests/image/fixtures.rs"]
mod fixtures;

use std::process::Command;

use fixtures::*;
use serde_json::{Value, json};

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Inspects a file called `input` with these contents, on a machine with no driver.
fn inspect(contents: impl AsRef<[u8]>, args: &[&str]) -> Run {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("input"), contents).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_cushim"))
        .current_dir(&dir)
        .env("CUDA_SYS_DRIVER", dir.path().join("no-driver"))
        .arg("inspect")
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let status = output.status.code().unwrap();
    Run { status, stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn status(contents: impl AsRef<[u8]>, arch: &str) -> i32 {
    inspect(contents, &["input", "--arch", arch]).status
}

fn machine_code(sm: u64) -> Vec<u8> {
    module(sm, &[CUBIN_KIND])
}

fn with_ptx(sm: u64) -> Vec<u8> {
    module(sm, &[CUBIN_KIND, PTX_KIND])
}

#[test]
fn image_that_runs_is_listed_and_exits_0() {
    let run = inspect(with_ptx(80), &["input", "--arch", "sm_90"]);
    let expected = "input\n  fatbin\n    sm_80         machine code\n    compute_80    PTX 8.8\n\
                    runs on sm_90\n";
    assert_eq!((run.status, run.stdout.as_str()), (0, expected));
}

#[test]
fn mismatch_gives_the_flag_and_exits_1() {
    let run = inspect(cubin(80, false), &["input", "--arch", "sm_90"]);
    assert_eq!(run.status, 1);
    assert!(run.stdout.contains("does not run on sm_90"), "{}", run.stdout);
    assert!(run.stdout.contains("add -gencode arch=compute_90,code=sm_90"), "{}", run.stdout);
}

#[test]
fn unreadable_file_names_the_cause_and_exits_2() {
    for (contents, file, cause) in [
        (vec![], "missing", "cushim: missing: No such file"),
        (vec![], ".", "Is a directory"),
        (vec![], "input", "is empty"),
        (cubin(90, false)[..200].to_vec(), "input", "truncated"),
        (b"__global__ void f() {}".to_vec(), "input", "CUDA C++ source"),
        (b"!<thin>\n".to_vec(), "input", "thin archive"),
        (vec![], env!("CARGO_BIN_EXE_cushim"), "holds no device code"),
    ] {
        let run = inspect(&contents, &[file, "--arch", "sm_90"]);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""));
        assert!(run.stderr.contains(cause), "{}", run.stderr);
    }
    let report: Value = serde_json::from_str(&inspect("", &["input", "--json"]).stdout).unwrap();
    assert!(report["error"].as_str().unwrap().contains("is empty"));
}

#[test]
fn no_gpu_and_no_arch_lists_targets_without_a_verdict() {
    let run = inspect(PTX, &["input"]);
    assert_eq!(run.status, 3);
    for words in ["compute_75", "no verdict", "--arch"] {
        assert!(run.stdout.contains(words), "{}", run.stdout);
    }
    assert!(!run.stdout.contains("runs"), "{}", run.stdout);
}

#[test]
fn code_that_only_the_driver_can_judge_gets_no_verdict() {
    assert_eq!(status(fatbin(&[entry(LTO_KIND, 80, ZSTD, b"opaque")]), "sm_90"), 3);
}

#[test]
fn program_runs_only_if_every_fatbin_does() {
    let modules = vec![with_ptx(80), machine_code(80), machine_code(80)];
    let program = Program { modules, ..Program::default() }.build();
    assert_eq!(status(&program, "sm_86"), 0);
    let run = inspect(&program, &["input", "--arch", "sm_90"]);
    assert_eq!(run.status, 1);
    assert!(run.stdout.contains("image 2 and 1 more: the image holds"), "{}", run.stdout);
    assert!(run.stdout.contains("images that do run: 1;"), "{}", run.stdout);
    assert_eq!(status([with_ptx(80), machine_code(80)].concat(), "sm_90"), 1);
}

#[test]
fn device_linkers_placeholder_does_not_count() {
    let linked = Some(machine_code(80));
    let program = Program { modules: vec![with_ptx(80)], linked, relocatable: vec![] };
    assert_eq!(status(program.build(), "sm_90"), 0);
}

#[test]
fn relocatable_code_runs_as_linked_or_if_it_can_be_linked_again() {
    let program = |relocatable| {
        Program { modules: vec![], linked: Some(machine_code(80)), relocatable }.build()
    };
    assert_eq!(status(program(vec![with_ptx(80)]), "sm_90"), 0);
    assert_eq!(status(program(vec![with_ptx(80), machine_code(80)]), "sm_90"), 1);
    let lto = fatbin(&[entry(LTO_KIND, 80, ZSTD, b"opaque")]);
    assert_eq!(status(program(vec![lto]), "sm_80"), 0);
}

#[test]
fn json_holds_the_images_and_the_verdict() {
    let object = Program { modules: vec![with_ptx(100)], ..Program::default() }.build();
    let library = archive(&[("scale.o", object)]);
    let run = inspect(&library, &["input", "--arch", "sm_90", "--json"]);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((run.status, &report["verdict"]), (1, &json!("does_not_run")));
    assert_eq!(report["gpus"][0]["arch"], "sm_90");
    assert_eq!(report["gpus"][0]["problems"][0]["image"], 0);
    let offset = library.windows(4).position(|bytes| bytes == &fatbin(&[])[..4]);
    let entries = json!([
        { "code": "machine", "target": "sm_100", "ptx_version": null, "compressed": false },
        { "code": "ptx", "target": "compute_100", "ptx_version": "8.8", "compressed": false },
    ]);
    let image = json!({
        "format": "fatbin", "role": "module", "member": "scale.o", "offset": offset,
        "entries": entries, "kernels": ["probe"],
    });
    assert_eq!(report["images"], json!([image]));
}

#[test]
fn arch_is_taken_in_its_usual_spellings() {
    for arch in ["sm_90", "sm_90a", "SM_90", "sm90", "compute_90", "90", "9.0", "9.0a"] {
        assert_eq!(status(cubin(90, true), arch), 0, "{arch}");
    }
    for arch in ["", "9", "12", "9.00", "H100", "sm_90,sm_80"] {
        let run = inspect(PTX, &["input", "--arch", arch]);
        assert_eq!(run.status, 2, "{arch}");
        assert!(run.stderr.contains("like sm_90"), "{}", run.stderr);
    }
}
