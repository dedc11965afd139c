//! The ways in which people run tests.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::program::{TEMPORARY, run, run_one};

const PRINTS: &str = "passing::deep::inside::prints";

#[test]
fn filters_and_ignore_choose_the_bodies_that_run() {
    assert_eq!(run(&["inside::prints"], &[]).passed().notes, ["prints"]);
    assert_eq!(run(&["inside::prints", "--ignored"], &[]).passed().notes, ["prints_too"]);
    let both = ["inside::", "--include-ignored", "--test-threads=1"];
    assert_eq!(run(&both, &[]).passed().notes, ["prints", "prints_too"]);
    assert!(run(&["inside::", "--list"], &[]).passed().notes.is_empty());
}

#[test]
fn output_is_captured_as_any_tests_is() {
    run_one(PRINTS, &[]).passed().never_says("first");
    for flag in ["--nocapture", "--show-output"] {
        let ran =
            run(&[PRINTS, flag], &[]).passed().says(&["first\nsecond\n", "third", "\u{fffd}"]);
        assert_eq!(ran.output.matches("test result").count(), 1, "{}", ran.output);
    }
}

#[test]
fn each_body_of_a_test_runs_once() {
    let notes = |test| run_one(&format!("passing::{test}"), &[]).passed().notes;
    assert_eq!(notes("each_call_in_a_test_has_its_own_configuration_and_leaks"), ["1", "2", "3"]);
    assert_eq!(notes("without_the_fake_the_body_runs_once_and_none_is_installed"), ["ran"]);
    assert_eq!(notes("body_can_start_its_own_test_and_another"), ["inner", "prints", "outer"]);
}

#[test]
fn in_one_process_a_test_is_still_judged_and_a_second_is_refused() {
    let in_process = [("CUDA_FAKE_TEST_IN_PROCESS", "1")];
    assert_eq!(run_one(PRINTS, &in_process).passed().notes, ["prints"]);
    run_one("failing::leaks", &in_process).failed().says(&["leaked device memory"]);
    run_one("failing::misuses", &in_process).failed().says(&["double free"]);
    run_one("failing::returns_an_error", &in_process).failed().says(&["NOT_INITIALIZED"]);
    let both = ["inside::", "--include-ignored", "--test-threads=1"];
    assert_eq!(run(&both, &in_process).failed().says(&["name one test"]).notes, ["prints"]);
}

#[test]
fn output_comes_as_it_is_printed_and_the_body_ends_with_its_parent() {
    let scratch = tempfile::tempdir().unwrap();
    // The body inherits the pipe as its input, so a write fails once it has gone.
    let (input, mut to_input) = std::io::pipe().unwrap();
    let mut parent = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "failing::waits_for_ever"])
        .env(TEMPORARY, scratch.path())
        .stdin(input)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(parent.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("waiting in")));
    parent.kill().and_then(|()| parent.wait()).unwrap();
    let has_gone = (0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        std::io::Write::write(&mut to_input, b"?").is_err()
    });
    assert!(has_gone);
}
