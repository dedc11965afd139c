//! Seeds and failures in turn, and repeating the run that failed.

use crate::program::{Ran, fails, run, run_one};

/// Does what the output says will repeat the run.
fn repeat(ran: &Ran, more: &[(&str, &str)]) -> Ran {
    let line = ran.output.lines().skip_while(|line| !line.contains("to repeat this run")).nth(1);
    let (variables, args) = line.unwrap().split_once("cargo test -p mine -- ").unwrap();
    let variables = variables.split_whitespace().map(|it| it.split_once('=').unwrap());
    let mut variables: Vec<_> = variables.map(|(name, it)| (name, it.trim_matches('\''))).collect();
    variables.extend(more);
    run(&args.split(' ').collect::<Vec<_>>(), &variables)
}

#[test]
fn every_seed_is_run_and_the_first_that_fails_can_be_repeated() {
    let words = run_one("passing::seeds_give_both_orders", &[]).passed().notes;
    assert!(words.len() == 12 && words.contains(&"2".into()), "{words:?}");
    let seed = words.iter().position(|word| word == "1").unwrap();
    let cause = format!("with seed {seed}: the first write came last");
    let ran = fails("depends_on_the_order", &[&cause]);
    assert_eq!(ran.notes, words[..=seed]);
    assert_eq!(repeat(&ran, &[]).failed().says(&[&cause]).notes, ["1"]);

    let good = words.iter().position(|word| word == "2").unwrap().to_string();
    let ran = run_one("failing::depends_on_the_order", &[("CUDA_FAKE_SEED", &good)]);
    assert_eq!(ran.passed().notes, ["2"]);
}

#[test]
fn every_call_is_failed_under_every_seed() {
    let calls = [
        "none",
        // The loader asks for the version, before the body.
        "none",
        "cuInit",
        "cuDevicePrimaryCtxRetain",
        "cuCtxSetCurrent",
        "cuMemAlloc_v2",
        "cuMemFree_v2",
        "cuDevicePrimaryCtxRelease_v2",
    ];
    let ran = run(&["passing::each_call_fails_cleanly", "--nocapture"], &[]).passed();
    assert_eq!(ran.never_says("cuda-fake:").notes, calls.repeat(2));
}

#[test]
fn call_whose_failure_leaks_is_named_and_can_be_failed_again() {
    let cause =
        "with seed 3, when cuMemAlloc_v2 fails (*:6:CUDA_ERROR_OUT_OF_MEMORY): leaked device";
    let ran = fails("leaks_on_an_error_path", &[cause]).never_says("failing cuInit");
    assert_eq!(ran.notes.len(), 1 + 6);
    assert_eq!(repeat(&ran, &[]).failed().says(&[cause]).notes.len(), 1);
}

#[test]
fn call_whose_failure_crashes_is_named_and_a_debugger_gets_the_crash() {
    let ran = fails("crashes_on_an_error_path", &["when cuCtxSetCurrent fails", "it crashed"]);
    assert_eq!(
        repeat(&ran, &[("CUDA_FAKE_TEST_IN_PROCESS", "1")]).code,
        cfg!(windows).then_some(0xc000_0409_u32.cast_signed())
    );
}

#[test]
fn sweep_with_nothing_to_fail_fails() {
    fails("has_no_call_to_fail", &["makes no call of cuMemAlloc"]);
}
