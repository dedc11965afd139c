//! The cache is bounded and shared, and nothing that happens to it causes an error.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use crate::fixture::*;
use crate::runner::{self, isolated};

/// Room for ten entries of a small kernel's PTX.
const LIMIT: u64 = 10 * 4096;

fn writable(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

/// Only in a test's own process.
fn set_variable(name: &str, value: impl AsRef<std::ffi::OsStr>) {
    assert!(runner::is_child());
    // SAFETY: no other thread of this process reads the environment.
    unsafe { env::set_var(name, value) }
}

#[test]
#[ignore = "needs the compilers"]
fn folder_is_the_programs_or_the_variables_or_the_users() {
    isolated(|| {
        let project = Project::new();
        set_variable("CUSHIM_CACHE_DIR", "");
        set_variable(
            if cfg!(unix) { "XDG_CACHE_HOME" } else { "LOCALAPPDATA" },
            project.path("user"),
        );
        misses_then_hits(&plain(1), 1);
        set_variable("CUSHIM_CACHE_DIR", project.path("vâr iable, =x"));
        misses_then_hits(&plain(1), 1);
        misses_then_hits(plain(1).cache_dir(project.path("own")), 1);
        for folder in ["user/cuda-shim", "vâr iable, =x", "own"] {
            // An entry, and the tally.
            assert_eq!(files_in(&project.path(folder).join("kernels")).len(), 2, "{folder}");
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn limit_of_zero_turns_it_off() {
    isolated(|| {
        let project = Project::new();
        is_not_cached(project.store(1).cache_limit(0), 1, "turned off");
        set_variable("CUSHIM_CACHE_LIMIT", "0");
        is_not_cached(&project.store(1), 1, "turned off");
        assert_eq!(files_in(&project.path("cache")).len(), 0);
        misses_then_hits(project.store(1).cache_limit(LIMIT), 1);
        is_not_cached(&project.store(1), 1, "turned off");
        set_variable("CUSHIM_CACHE_LIMIT", "lots");
        fails(project.store(1).compile(target("sm_80")), &["\"lots\" is not a size", "500M"]);
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn it_stays_within_its_limit_and_keeps_what_is_used() {
    let project = Project::new();
    let store = |value| project.store(value).cache_limit(LIMIT).clone();
    misses_then_hits(&store(100), 100);
    project.write("cache/kernels/notes.entry", "mine");
    for value in 1..=25 {
        // A day passes, in which one kernel is used again and one is new.
        for entry in project.entries().iter().map(|path| writable(path)) {
            let time = entry.metadata().unwrap().modified().unwrap();
            entry.set_modified(time - Duration::from_secs(24 * 3600)).unwrap();
        }
        hits(&store(100), 100);
        misses_then_hits(&store(value), value);
        // The notes are not the cache's.
        assert!(project.entries().len() - 1 <= 10, "{:#?}", project.entries());
        if value == 15 {
            fs::remove_file(project.path("cache/kernels/.cushim-tally")).unwrap();
        }
    }
    hits(&store(24), 24);
    misses_then_hits(&store(1), 1);
    assert_eq!(fs::read(project.path("cache/kernels/notes.entry")).unwrap(), b"mine");
    is_not_cached(project.store(200).cache_limit(1000), 200, "too many for a cache of 1000");
}

#[test]
#[ignore = "needs the compilers"]
fn file_of_a_killed_compile_is_removed_in_time() {
    let project = Project::new();
    let [old, new] = ["old", "new"].map(|name| format!("cache/kernels/.cushim-tmp-{name}"));
    misses_then_hits(&project.store(2), 2);
    fs::remove_file(project.path("cache/kernels/.cushim-tally")).unwrap();
    project.write(&old, "");
    project.write(&new, "");
    writable(&project.path(&old)).set_modified(SystemTime::UNIX_EPOCH).unwrap();
    misses_then_hits(&project.store(1), 1);
    assert_eq!([old, new].map(|name| project.path(&name).exists()), [false, true]);
}

#[test]
#[ignore = "needs the compilers"]
fn damaged_or_foreign_entry_is_compiled_again_and_replaced() {
    let (project, other) = (Project::new(), Project::new());
    misses_then_hits(&project.store(1), 1);
    misses_then_hits(&other.store(2), 2);
    let entry = project.entries().remove(0);
    let (good, foreign) = (fs::read(&entry).unwrap(), fs::read(&other.entries()[0]).unwrap());
    let changed = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    let cut = |end: usize| good[..end].to_vec();
    // Byte 12 is the format's version.
    for bytes in [
        cut(0),
        cut(good.len() - 1),
        changed(12),
        changed(good.len() - 20),
        vec![0; good.len()],
        foreign,
    ] {
        fs::write(&entry, bytes).unwrap();
        misses_then_hits(&project.store(1), 1);
    }
    fs::remove_file(&entry).and_then(|()| fs::create_dir(&entry)).unwrap();
    is_not_cached(&project.store(1), 1, "can't write");
}

#[test]
#[ignore = "needs the compilers"]
fn processes_and_threads_share_it_while_it_evicts() {
    if runner::is_child() {
        let work = |start: u32| {
            for value in (start..start + 16).map(|step| step % 12 + 1) {
                let compiled = ptx(plain(value).cache_limit(LIMIT));
                // Windows refuses to replace an entry that another process is reading.
                let is_fault = |why: &&str| !(cfg!(windows) && why.ends_with("(os error 5)"));
                assert_eq!(
                    (self::value(&compiled), compiled.why_not_cached().filter(is_fault)),
                    (value, None)
                );
            }
        };
        return thread::scope(|scope| {
            scope.spawn(|| work(0));
            work(5);
        });
    }
    let project = Project::new();
    let mut command = runner::this_test();
    command.env("CUSHIM_CACHE_DIR", project.path("cache")).stdout(Stdio::piped());
    for output in [(); 3].map(|()| command.spawn().unwrap()).map(|child| child.wait_with_output()) {
        has(&String::from_utf8_lossy(&output.unwrap().stdout), &[" 1 passed"]);
    }
    let (entries, files) = (project.entries().len(), files_in(&project.path("cache/kernels")));
    assert!((1..=10).contains(&entries) && files.len() == entries + 1, "{files:#?}");
}
