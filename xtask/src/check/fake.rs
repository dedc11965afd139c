//! `cuda-fake` against NVIDIA's headers and NVIDIA's driver.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

use super::symbols::DRIVER;
use crate::generate::bindings::toolkit::{CUDA_12_0, CUDA_13};
use crate::generate::fake_symbols;
use crate::tools;

pub fn run() -> Result<()> {
    let sh = Shell::new()?;
    let scratch = sh.create_temp_dir()?;
    plain_c_program(&sh, scratch.path())?;
    super::fake_tests::run(scratch.path())?;
    symbol_versions(&sh, scratch.path())
}

/// The example, built with the real `cuda.h`, shows its bug, gives the race report that the docs
/// show, and survives every failure.
fn plain_c_program(sh: &Shell, dir: &Path) -> Result<()> {
    sh.change_dir(crate::root());
    cmd!(sh, "cargo build --quiet --package cuda-fake-libcuda").run()?;
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let built = crate::root().join(target).join("debug/libcuda_fake_libcuda.so");
    cmd!(sh, "ln -s {built} {dir}/libcuda.so.1").quiet().run()?;
    let (examples, program) = ("cuda-fake/libcuda/examples", dir.join("missing_wait"));
    cmd!(sh, "cc -shared -fPIC -Iinclude {examples}/kernels.c -o {dir}/kernels.so")
        .quiet()
        .run()?;
    let run = |args: &[&str], settings: &[(&str, &str)]| -> Result<_> {
        let command = cmd!(sh, "{program} {args...}").env("LD_LIBRARY_PATH", dir);
        let command = command.envs(settings.iter().copied());
        let command = command.env("CUDA_FAKE_KERNELS", dir.join("kernels.so"));
        let output = command.env("CUDA_FAKE_EXIT_CODE", "99").ignore_status().output()?;
        Ok((output.status.code(), String::from_utf8(output.stderr)?))
    };
    let per_thread = Some("-DCUDA_API_PER_THREAD_DEFAULT_STREAM");
    for (release, define) in [(CUDA_12_0, None), (CUDA_13, per_thread), (CUDA_13, None)] {
        let includes = release.fetch()?.includes();
        cmd!(sh, "cc -Wall -Wextra -Werror {includes...} {define...} {examples}/missing_wait.c -L{dir} -l:libcuda.so.1 -o {program}").quiet().run()?;
        for (args, expected) in [(&[][..], &[Some(0), Some(1)][..]), (&["wait"], &[Some(0)])] {
            let code = |seed: u32| Ok(run(args, &[("CUDA_FAKE_SEED", &seed.to_string())])?.0);
            let codes = (0..20).map(code).collect::<Result<BTreeSet<_>>>()?;
            ensure!(codes.iter().eq(expected), "with {args:?}, 20 seeds exited with {codes:?}");
        }
    }
    let page = sh.read_file("docs/races.md")?;
    let address = Regex::new(r"memory 0x[0-9a-f]+")?;
    let shown = page.split("```text\n").nth(1).and_then(|rest| rest.split("```").next());
    let shown = address.replace_all(shown.context("docs/races.md shows no report")?, "");
    for seed in 0..20 {
        let settings = [("CUDA_FAKE_RACES", "1"), ("CUDA_FAKE_SEED", &seed.to_string())];
        let ((code, report), cured) = (run(&[], &settings)?, run(&["wait"], &settings)?);
        ensure!(
            code == Some(99) && address.replace_all(&report, "") == shown,
            "with seed {seed}, it exited with {code:?}, and docs/races.md should show:\n{report}"
        );
        ensure!(cured == (Some(0), String::new()), "with seed {seed} and the wait: {cured:?}");
    }
    for call in 1.. {
        match run(&["wait"], &[("CUDA_FAKE_FAIL", &format!("*:{call}"))])? {
            (Some(2), _) => {}
            (Some(0), stderr) if stderr.contains("never reached") && call > 1 => {
                println!("each of the C program's {} calls failed cleanly", call - 1);
                break;
            }
            (code, stderr) => bail!("with call {call} failing, it exited with {code:?}:\n{stderr}"),
        }
    }
    Ok(())
}

/// Reads lines of a symbol, its plain name, a version and flags. Prints the symbols that the
/// driver's `cuGetProcAddress` does not give for those, or gives for the version before.
const LOOKUP: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    void *driver = dlopen(argv[argc - 1], RTLD_NOW), *found, *before;
    if (!driver) return puts(dlerror()), 1;
    int (*get)(const char *, void **, int, unsigned long long) = dlsym(driver, "cuGetProcAddress");
    int (*version)(int *) = dlsym(driver, "cuDriverGetVersion"), newest, since, flags;
    char symbol[200], name[200];
    if (version(&newest)) return 1;
    while (scanf("%199s %199s %d %d", symbol, name, &since, &flags) == 4) {
        void *exported = dlsym(driver, symbol);
        found = before = NULL;
        get(name, &found, since, flags);
        get(name, &before, since - 10, flags);
        if (since <= newest && exported && (found != exported || before == exported)) puts(symbol);
    }
    return 0;
}"#;

/// The real driver agrees on the version at which each symbol appears.
fn symbol_versions(sh: &Shell, dir: &Path) -> Result<()> {
    let driver = tools::conda(&[DRIVER])?.join("cuda-compat/libcuda.so.1");
    sh.write_file(dir.join("lookup.c"), LOOKUP)?;
    cmd!(sh, "cc {dir}/lookup.c -ldl -o {dir}/lookup").quiet().run()?;
    let symbols = fake_symbols::symbols()?;
    let lines = symbols.iter().map(|(symbol, since)| {
        let name = symbol.split('_').next().unwrap_or(symbol);
        format!("{symbol} {name} {since} {}\n", if symbol.contains("_pt") { 2 } else { 1 })
    });
    let odd = cmd!(sh, "{dir}/lookup {driver}").stdin(lines.collect::<String>()).read()?;
    ensure!(odd.is_empty(), "the real driver has other versions for:\n{odd}");
    println!("the real driver agrees on the versions of those of {} symbols it has", symbols.len());
    Ok(())
}
