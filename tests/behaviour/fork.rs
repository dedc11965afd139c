//! A forked child.
#![cfg(unix)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_shim::*;

use crate::fixture::*;
use crate::reset::Everything;
use crate::runner::{self, isolated};

/// Runs `child` in a fork, and fails if it does.
fn in_fork(child: impl FnOnce() -> Result<()>) {
    // SAFETY: the harness's other thread is asleep, and the child leaves by `_exit`.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(30);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| child().unwrap())).is_err().into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(pid, &mut status, 0), status), (pid, 0));
    }
}

#[test]
fn forked_child_is_told_so_and_its_drops_call_nothing() {
    isolated(|| {
        let mut everything = Some(Everything::new()?);
        in_fork(|| {
            let mut inherited = everything.take().unwrap();
            let fresh = [
                Device::get(0).map(drop),
                PointerInfo::of(&0).map(drop),
                inherited.gpu.device().name().map(drop),
            ];
            for result in inherited.calls(None).into_iter().chain(fresh) {
                let error = result.unwrap_err();
                assert!(
                    error.kind() == ErrorKind::Forked
                        && error.is_fatal()
                        && error.message().contains("fork"),
                    "{error}"
                );
            }
            match runner::on_gpu() {
                true => drop(inherited),
                false => assert!(cuda_fake::trace(|| drop(inherited)).is_empty()),
            }
            Ok(())
        });
        let gpu = &everything.as_ref().unwrap().gpu;
        assert_eq!(gpu.numbers(&[1])?.to_vec(&gpu.stream)?, [1]);
        Ok(())
    });
}

#[test]
fn fork_after_another_librarys_init_is_named_too() {
    isolated(|| {
        // SAFETY: it takes no pointer.
        unsafe { check!(sys::driver::cuInit(0)) }?;
        in_fork(|| {
            assert!(Device::get(0).unwrap_err().message().contains("fork"));
            Ok(())
        });
        Ok(())
    });
}

#[test]
fn asking_for_the_version_leaves_a_child_able_to_use_cuda() {
    isolated(|| {
        driver_version().and(driver_symbol("cuInit"))?;
        in_fork(|| {
            let gpu = Gpu::new()?;
            let data = gpu.numbers(&[1])?;
            gpu.add_on(&gpu.stream, &data, 1)?;
            assert_eq!(data.to_vec(&gpu.stream)?, [2]);
            Ok(())
        });
        Ok(())
    });
}
