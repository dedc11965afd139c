//! What fails a test, and what its user is told.

use crate::failing;
use crate::program::{fails, run, run_one};

#[test]
fn leak_is_named_at_the_tests_line() {
    let said =
        ["panicked at cuda-fake/tests/harness/failing.rs", "\nleaked device memory", "100 bytes"];
    fails("leaks", &said);
    fails("leaks_on_a_thread", &said);
    fails("leaks_a_lot", &["\nand 15 more\n"]);
}

#[test]
fn misuse_is_named_however_late_it_comes() {
    fails("misuses", &["\ndouble free in cuMemFree_v2"]);
    fails("misuses_as_its_thread_ends", &["\ndouble free in cuMemFree_v2"]);
    fails("misuses_and_panics", &["\nand then this\ndouble free in cuMemFree_v2"]);
}

#[test]
fn race_fails_under_every_seed_unless_reports_are_turned_off() {
    for seed in ["0", "1", "2", "3"] {
        let ran = run_one("failing::races", &[("CUDA_FAKE_SEED", seed)]);
        ran.failed().says(&["\nrace in cuMemset", "cure:   call cuEventRecord"]);
    }
    run_one("failing::races", &[("CUDA_FAKE_RACES", "0")]).passed();
}

#[test]
fn panic_or_error_is_shown_without_the_leaks_that_follow_from_it() {
    fails("panics", &["no room", "right: Ok(1)"]).never_says("\nleaked");
    fails("returns_an_error", &["the body returned CUDA_ERROR_NOT_INITIALIZED"]);
}

#[test]
fn hang_crash_and_exit_fail_only_their_test() {
    fails("hangs", &["it hung in the body, and was killed after 200ms"]);
    let how = if cfg!(unix) { "SIGKILL" } else { "0xc0000409" };
    fails("crashes", &["last words", "it crashed in the body", how]);
    fails("crashes_at_exit", &["it crashed after the body"]);
    fails("fails_at_exit_as_a_sanitizer_does", &["exited after the body, with status 23"]);
    fails("exits_early", &["exited in the body, with status 0"]);
}

#[test]
fn body_that_cannot_run_fails_and_says_why() {
    for (test, cause) in [
        ("is_skipped_in_the_child", "the body never ran"),
        ("installs_a_fake_first", "call the driver only inside the body"),
        ("nests", "a body can't start another"),
        ("has_no_seeds", "the list of seeds is empty"),
        ("has_a_bad_configuration", "12 is not a driver version"),
        ("fails_an_unknown_function", "no function called \"cuMalloc\""),
    ] {
        assert!(fails(test, &[cause]).notes.is_empty());
    }
    let expects_a_panic = "passing::panic_of_the_body_is_the_tests";
    run_one(expects_a_panic, &[("CUDA_FAKE_SEDE", "1")]).failed().says(&["no such setting"]);
    let ran = run_one(expects_a_panic, &[(crate::program::TEMPORARY, "/dev/null/nowhere")]);
    ran.failed().says(&["with files in", "nowhere"]);
}

#[test]
fn start_on_another_thread_ends_the_program_even_if_nobody_looks() {
    for test in ["failing::starts_on_a_thread", "failing::starts_on_a_named_thread"] {
        assert!(run_one(test, &[]).failed().says(&["on the test's own thread"]).notes.is_empty());
    }
}

#[test]
fn only_the_bodys_own_panic_satisfies_should_panic() {
    let count = failing::NAMES.len();
    let ran = run(&["--ignored", "failing::expecting::"], &[]).failed();
    let ran = ran.says(&[&format!(" 0 passed; {count} failed")]);
    // On Windows a failed test's process runs no exit handler, so two of them have nothing to report.
    let reports = count - if cfg!(windows) { 2 } else { 0 };
    assert_eq!(ran.output.matches("not the panic that the test expects").count(), reports);
    assert_eq!(fails("does_not_panic", &["did not panic as expected"]).notes, ["ran"]);
    fails("panics_with_another_message", &["did not contain expected string"]);
    fails("leaks_as_it_panics", &["as expected\nleaked device memory"]);
}
