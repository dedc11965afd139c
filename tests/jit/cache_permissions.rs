//! The cache under Unix's permissions and limits.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use crate::fixture::*;
use crate::runner::isolated;

const NOBODY: u32 = 65534;

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn is_root() -> bool {
    // SAFETY: it only reads.
    unsafe { libc::geteuid() == 0 }
}

#[test]
#[ignore = "needs the compilers"]
fn it_is_private_and_trusts_nothing_that_another_user_could_write() {
    let project = Project::new();
    let (program, folder) = (project.store(1), project.path("cache/kernels"));
    misses_then_hits(&program, 1);
    for path in files_in(&folder).iter().chain([&folder]) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{path:?}");
    }
    let entry = project.entries().remove(0);
    set_mode(&entry, 0o666);
    misses_then_hits(&program, 1);
    fs::rename(&entry, project.path("moved")).unwrap();
    symlink(project.path("moved"), &entry).unwrap();
    misses_then_hits(&program, 1);
    // Only root can give a file away.
    if is_root() {
        chown(&entry, Some(NOBODY), None).unwrap();
        misses_then_hits(&program, 1);
    }
    set_mode(&folder, 0o777);
    is_not_cached(&project.store(2), 2, "another user");
}

#[test]
#[ignore = "needs the compilers"]
fn folder_that_cannot_be_written_gives_its_hits_and_compiles_the_rest() {
    isolated(|| {
        // This loads all of NVRTC while its files can be read.
        ptx(plain(1).cache_limit(0));
        // No folder is read-only to root.
        // SAFETY: it changes only this test's process.
        assert!(!is_root() || unsafe { libc::seteuid(NOBODY) } == 0);
        let project = Project::new();
        misses_then_hits(&project.store(1), 1);
        set_mode(&project.path("cache/kernels"), 0o500);
        hits(&project.store(1), 1);
        is_not_cached(&project.store(2), 2, "can't write to");
        set_mode(&project.path("cache/kernels"), 0o700);
        project.write("file", "");
        is_not_cached(project.store(1).cache_dir(project.path("file")), 1, "can't write to");
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn full_disk_gives_the_right_kernel_and_leaves_no_file() {
    isolated(|| {
        let project = Project::new();
        project.define("src/value.h", 7);
        let program = project.store_after("#include \"value.h\"");
        let limit_files = |rlim_cur| {
            // SAFETY: they change only this test's process, and the pointer is to a local.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                let limit = libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY };
                assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
            }
        };
        // No room at all, room for part of the list of headers, and for part of the entry.
        for room in [0, 40, 400] {
            limit_files(room);
            let compiled = program.compile(target("compute_80"));
            limit_files(libc::RLIM_INFINITY);
            let compiled = compiled?;
            assert_eq!((value(&compiled), compiled.log()), (7, ""), "with {room} bytes");
            assert!(compiled.why_not_cached().is_some(), "with {room} bytes");
            assert_eq!(files_in(&project.path("cache/kernels")), [] as [&Path; 0]);
        }
        misses_then_hits(&program, 7);
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn compiling_leaves_no_file_open() {
    isolated(|| {
        let project = Project::new();
        let open_after = |value| {
            misses_then_hits(&project.store(value), value);
            project.program("#include \"none.h\"").compile(target("sm_80")).unwrap_err();
            project.program("nonsense").compile(target("sm_80")).unwrap_err();
            files_in(Path::new("/dev/fd")).len()
        };
        assert_eq!(open_after(1), open_after(2));
        Ok(())
    });
}
