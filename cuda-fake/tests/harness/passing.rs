//! Tests that pass, and would not on a fake that they shared.

use std::cell::RefCell;
use std::process::Command;
use std::sync::mpsc;
use std::{env, thread};

use cuda_fake::{MisuseKind, Test, test};

use crate::calls::*;
use crate::program::note;

fn device_count() -> Outcome<usize> {
    let mut count = 0;
    call!(cuInit(0)).and(call!(cuDeviceGetCount(&mut count))).map(|()| count as usize)
}

#[test]
fn each_call_in_a_test_has_its_own_configuration_and_leaks() -> Outcome {
    for count in 1..=3 {
        let test = Test::new().configure(|it| it.devices = vec![Default::default(); count]);
        test.allow_leaks().run(|| {
            assert_eq!((cuda_fake::leaks(), device_count()?), (vec![], count));
            note(count);
            leak()
        })?;
    }
    Ok(())
}

#[test]
fn pause_and_fault_reach_no_later_body() {
    for _ in 0..2 {
        test(|| {
            let _primary = Primary::new().unwrap();
            let address = allocate(4).unwrap();
            call!(cuMemsetD32Async(address, 0, 1, std::ptr::null_mut())).unwrap();
            free(address).unwrap();
            std::mem::forget(cuda_fake::pause());
            cuda_fake::raise_fault(CUDA_ERROR_ASSERT);
        });
    }
}

#[test]
fn threads_of_a_body_share_its_fake() -> Outcome {
    test(|| {
        let _primary = Primary::new()?;
        let allocated = thread::spawn(|| Primary::new().and_then(|_primary| allocate(4)));
        let address = allocated.join().unwrap()?;
        assert!(cuda_fake::leaks().iter().any(|leak| leak.handle == address));
        free(address)
    })
}

#[test]
fn thread_that_never_ends_does_not_hold_the_test_up() {
    test(|| {
        let (sender, receiver) = mpsc::channel::<()>();
        std::mem::forget(sender);
        thread::spawn(move || receiver.recv());
    });
}

#[test]
fn what_a_thread_local_releases_is_no_leak() -> Outcome {
    thread_local!(static CACHE: RefCell<Option<Primary>> = const { RefCell::new(None) });
    test(|| Primary::new().map(|primary| CACHE.set(Some(primary))))
}

#[test]
fn misuse_that_is_taken_does_not_fail() -> Outcome {
    test(|| {
        free_twice()?;
        assert_eq!(cuda_fake::take_misuses()[0].kind, MisuseKind::DoubleFree);
        Ok(())
    })
}

#[test]
#[should_panic(expected = "7 is too many")]
fn panic_of_the_body_is_the_tests() {
    test::<()>(|| {
        let _primary = Primary::new().unwrap();
        panic!("{} is too many", std::hint::black_box(7));
    });
}

#[test]
fn variable_is_set_in_the_body_alone() {
    let expect = || assert_eq!(env::var("HARNESS_TEST_COLOUR").unwrap(), "red");
    Test::new().env("HARNESS_TEST_COLOUR", "red").run(expect);
}

#[test]
fn without_the_fake_the_body_runs_once_and_none_is_installed() {
    Test::new().seeds(0..5).fail_each("*", CUDA_ERROR_UNKNOWN).without_fake().run(|| {
        note("ran");
        cuda_fake::install(Default::default()).unwrap();
    });
}

#[test]
fn body_can_start_its_own_test_and_another() {
    test(|| {
        let Err(_) = env::var("HARNESS_TEST_INNER") else { return note("inner") };
        let other = "passing::deep::inside::prints";
        for name in [thread::current().name().unwrap(), other] {
            let mut command = Command::new(env::current_exe().unwrap());
            let ended = command.args(["--exact", name]).env("HARNESS_TEST_INNER", "1").output();
            assert!(ended.as_ref().unwrap().status.success(), "{ended:?}");
        }
        note("outer");
    });
}

#[test]
fn seeds_give_both_orders() -> Outcome {
    let test = Test::new().configure(|config| config.report_races = false).seeds(0..12);
    test.run(|| write_on_two_streams().map(note))
}

#[test]
fn each_call_fails_cleanly() -> Outcome {
    Test::new().seeds([4, 9]).fail_each("*", CUDA_ERROR_UNKNOWN).run(|| {
        let calls = cuda_fake::trace(|| _ = Primary::new().and_then(|_it| free(allocate(4)?)));
        let failed = calls.iter().find(|call| call.status == CUDA_ERROR_UNKNOWN);
        note(failed.map_or("none", |call| call.name));
        failed.map_or(Ok(()), |call| Err(call.status))
    })
}

#[test]
fn leak_after_one_function_can_be_allowed() -> Outcome {
    let test = Test::new().fail_each("*", CUDA_ERROR_UNKNOWN).allow_leaks_after("cuMemAlloc");
    test.run(allocate_two_carelessly)
}

mod deep {
    mod inside {
        use std::io::Write;

        #[test]
        fn prints() {
            cuda_fake::test(|| {
                crate::program::note("prints");
                println!("first");
                eprintln!("second");
                // SAFETY: it is a C string with no conversions.
                unsafe { libc::printf(c"third\n".as_ptr()) };
                std::io::stderr().write_all(b"\xff\n").unwrap();
            });
        }

        #[test]
        #[ignore = "shows that an ignored test runs only when asked to"]
        fn prints_too() {
            cuda_fake::test(|| crate::program::note("prints_too"));
        }
    }
}
