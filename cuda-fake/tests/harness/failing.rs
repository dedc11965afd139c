//! Tests that fail, each in its own way.

use std::cell::RefCell;
use std::time::Duration;
use std::{env, process, thread};

use cuda_fake::{Test, test};

use crate::calls::*;
use crate::program::note;

/// Makes each case a test of this module, and a `#[should_panic]` one of `expecting`.
macro_rules! cases {
    ($($name:ident $body:block)*) => {
        $(
            #[test]
            #[ignore = "fails on purpose"]
            fn $name() $body
        )*

        mod expecting {
            $(
                #[test]
                #[should_panic]
                #[ignore = "fails on purpose"]
                fn $name() {
                    super::$name();
                }
            )*
        }

        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

fn crash() {
    // SAFETY: it takes no pointer. This signal leaves no core file.
    #[cfg(unix)]
    unsafe {
        libc::raise(libc::SIGKILL)
    };
    #[cfg(windows)]
    std::process::abort();
}

fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler is a plain function.
    test(|| _ = unsafe { libc::atexit(handler) });
}

struct FreesTwice;

impl Drop for FreesTwice {
    fn drop(&mut self) {
        free_twice().unwrap();
    }
}

cases! {
    leaks { test(|| leak().unwrap()) }

    leaks_a_lot {
        test(|| Primary::new().map(|_it| (0..25).for_each(|_| _ = allocate(4)))).unwrap();
    }

    leaks_on_a_thread { test(|| thread::spawn(leak).join().unwrap()).unwrap() }

    misuses { Test::new().allow_leaks().run(free_twice).unwrap() }

    races { test(|| write_on_two_streams().map(drop)).unwrap() }

    misuses_as_its_thread_ends {
        thread_local!(static LATE: RefCell<Option<FreesTwice>> = const { RefCell::new(None) });
        test(|| LATE.set(Some(FreesTwice)));
    }

    misuses_and_panics { test(|| free_twice().map(|()| panic!("and then this"))).unwrap() }

    hangs {
        Test::new().timeout(Duration::from_millis(200)).run(|| {
            let (_primary, _pause) = (Primary::new()?, cuda_fake::pause());
            let address = allocate(4)?;
            call!(cuMemsetD32Async(address, 0, 1, std::ptr::null_mut()))?;
            free(address)
        })
        .unwrap();
    }

    crashes {
        test(|| {
            println!("last words");
            crash();
        });
    }

    crashes_and_then_another_panics {
        test(crash);
        test::<()>(|| panic!("too late"));
    }

    crashes_at_exit {
        extern "C" fn handler() {
            crash();
        }
        at_exit(handler);
    }

    fails_at_exit_as_a_sanitizer_does {
        extern "C" fn handler() {
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(23) };
        }
        at_exit(handler);
    }

    exits_early { test::<()>(|| process::exit(0)) }

    is_skipped_in_the_child {
        if env::var_os("HARNESS_TEST_CHILD").is_none() {
            Test::new().env("HARNESS_TEST_CHILD", "1").run(|| note("ran"));
        }
    }

    installs_a_fake_first {
        cuda_fake::install(Default::default()).unwrap();
        test(|| note("ran"));
    }

    nests { test(|| test(|| note("ran"))) }

    has_no_seeds { Test::new().seeds([]).run(|| note("ran")) }

    has_a_bad_configuration { Test::new().configure(|it| it.driver_version = 12).run(|| note("ran")) }

    fails_an_unknown_function {
        Test::new().fail_each("cuMalloc", CUDA_ERROR_UNKNOWN).run(|| note("ran"));
    }

    has_no_call_to_fail { Test::new().fail_each("cuMemAlloc", CUDA_ERROR_UNKNOWN).run(|| ()) }

    leaks_on_an_error_path {
        let test = Test::new().seeds(3..5).fail_each("*", CUDA_ERROR_OUT_OF_MEMORY);
        let body = || {
            note("ran");
            allocate_two_carelessly()
        };
        test.allow_leaks_after("cuInit").run(body).unwrap();
    }

    crashes_on_an_error_path {
        let test = Test::new().fail_each("cuCtxSetCurrent", CUDA_ERROR_UNKNOWN);
        test.run(|| _ = Primary::new().inspect_err(|_| crash()));
    }
}

#[test]
#[ignore = "fails on purpose"]
fn panics() {
    test(|| leak().map(|()| assert_eq!(allocate(0), Ok(1), "no room"))).unwrap();
}

#[test]
#[ignore = "fails on purpose"]
fn returns_an_error() -> Outcome {
    Test::new().fail_each("*", CUDA_ERROR_UNKNOWN).run(|| allocate(4).map(drop))
}

#[test]
#[ignore = "fails on purpose"]
fn depends_on_the_order() {
    Test::new().configure(|config| config.report_races = false).seeds(0..12).run(|| {
        let word = write_on_two_streams().unwrap();
        note(word);
        assert!(word == 2, "the first write came last");
    });
}

#[test]
#[should_panic]
#[ignore = "fails on purpose"]
fn does_not_panic() {
    test(|| note("ran"));
}

/// What it expects is in its name, and so in the command that repeats it.
#[test]
#[should_panic(expected = "another_message")]
#[ignore = "fails on purpose"]
fn panics_with_another_message() {
    test::<()>(|| panic!("this one"));
}

#[test]
#[should_panic(expected = "as expected")]
#[ignore = "fails on purpose"]
fn leaks_as_it_panics() {
    test(|| leak().map(|()| panic!("as expected"))).unwrap();
}

#[test]
#[ignore = "ends the program on purpose"]
fn starts_on_a_thread() {
    _ = thread::spawn(|| test(|| note("ran"))).join();
}

#[test]
#[ignore = "ends the program on purpose"]
fn starts_on_a_named_thread() {
    _ = thread::Builder::new().name("worker".into()).spawn(|| test(|| note("ran"))).unwrap().join();
}

#[test]
#[ignore = "waits to be killed"]
fn waits_for_ever() {
    test(|| {
        println!("waiting in the body");
        loop {
            thread::park();
        }
    })
}
