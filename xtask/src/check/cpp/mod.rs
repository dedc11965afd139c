//! The C++ header under g++, clang++ and nvcc: its tests with no warning, and under the sanitizers;
//! that they call all of it; the mistakes that must not compile; and its instructions against the
//! C calls'.

mod coverage;

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

const WARNINGS: [&str; 7] =
    ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast", "-Werror"];
const SANITIZERS: [&str; 2] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
const NVCC: [&str; 3] = ["-std=c++17", "-arch=sm_75", "--Werror=all-warnings"];
/// The status with which `tests/cpp/runner.cpp` exits in place of an abort.
const ABORTED: i32 = 3;

pub fn run() -> Result<()> {
    let (sh, scratch) = (in_root()?, tempfile::tempdir()?);
    let prefix = scratch.path();
    // Two threads must not fetch them at once.
    crate::compilers::NEWEST.environment(prefix)?;
    crate::dist::prefix(prefix)?;
    cmd!(sh, "cc -shared -fPIC -Iinclude kernels/host_kernels.c -lm -o {prefix}/host_kernels.so")
        .quiet()
        .run()?;
    std::thread::scope(|scope| {
        let other = scope.spawn(|| {
            host_compiler("clang++", &["-std=c++20", "-fno-rtti"], prefix)?;
            nvcc(prefix).context("with nvcc")
        });
        host_compiler("g++", &[&["-std=c++17", coverage::FLAG][..], &SANITIZERS].concat(), prefix)?;
        other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn in_root() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(crate::root());
    Ok(sh)
}

fn host_compiler(cxx: &str, flags: &[&str], prefix: &Path) -> Result<()> {
    let (sh, start) = (in_root()?, Instant::now());
    let parse = cmd!(sh, "{cxx} -std=c++17 -Iinclude -fsyntax-only -x c++ -").quiet();
    parse.stdin("#include <cuda_shim.hpp>").run()?;
    println!("{cxx} parses cuda_shim.hpp in {:.0?}", start.elapsed());
    tests(&sh, Path::new(cxx), &[flags, &WARNINGS].concat(), prefix)
        .and_then(|()| mistakes(&sh, cxx))
        .and_then(|()| cost(&sh, cxx))
        .with_context(|| format!("with {cxx}"))
}

fn nvcc(prefix: &Path) -> Result<()> {
    let sh = in_root()?;
    for (major, exceptions) in [(12, "-fno-exceptions"), (13, "-fexceptions")] {
        let (nvcc, source) = (crate::images::nvcc(major)?, "gpu/cpp/own_kernel.cu");
        cmd!(
            sh,
            "{nvcc} {NVCC...} -Iinclude -Xcompiler={exceptions} -c {source} -o {prefix}/own.o"
        )
        .quiet()
        .run()?;
    }
    tests(&sh, &crate::images::nvcc(13)?, &NVCC, prefix)
}

/// Builds `tests/cpp` against the static library, and runs each test in a process on the fake.
fn tests(sh: &Shell, compiler: &Path, flags: &[&str], prefix: &Path) -> Result<()> {
    let (scratch, is_nvcc) = (sh.create_temp_dir()?, compiler.ends_with("nvcc"));
    let (dir, test) = (scratch.path(), Regex::new(r"(?m)^TEST\((\w+)\)")?);
    let (mut names, mut objects) = (Vec::new(), Vec::new());
    for source in sh.read_dir("tests/cpp")? {
        let file = source.file_stem().unwrap_or_default();
        let text = sh.read_file(&source)?;
        if file != "runner" && !test.is_match(&text) {
            continue;
        }
        let devices = match file.to_str() {
            Some("two_devices") => "2",
            Some("no_virtual_memory") => "virtual_memory=0,sharing=0",
            _ => "1",
        };
        names.extend(test.captures_iter(&text).map(|found| (found[1].to_owned(), devices)));
        let object = dir.join(file).with_extension("o");
        let off = if is_nvcc { "-Xcompiler=-fno-exceptions" } else { "-fno-exceptions" };
        let (off, as_cuda) = ((file == "no_exceptions").then_some(off), is_nvcc.then_some("-x=cu"));
        cmd!(sh, "{compiler} {flags...} {off...} {as_cuda...} -Iinclude -c {source} -o {object}")
            .quiet()
            .run()?;
        objects.push(object);
    }
    let objects = &objects;
    let export = if is_nvcc { "-Xlinker=--export-dynamic" } else { "-rdynamic" };
    cmd!(sh, "{compiler} {flags...} {export} {objects...} {prefix}/lib/libcuda_shim.a -lpthread -ldl -o {dir}/tests")
        .quiet()
        .run()?;
    let compilers = crate::compilers::NEWEST.environment(dir)?;
    let run = |name: &str, devices: &str| {
        cmd!(sh, "{dir}/tests cpp_{name}")
            .envs(compilers.clone())
            .env("CUDA_SYS_DRIVER", prefix.join("lib/cuda_fake/libcuda.so.1"))
            .env("CUDA_FAKE_DEVICES", devices)
            .env("CUDA_FAKE_RACES", "1")
            .env("CUDA_FAKE_KERNELS", prefix.join("host_kernels.so"))
            .ignore_status()
            .output()
    };
    for (name, devices) in &names {
        let output = run(name, devices)?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success() && errors.is_empty(),
            "{name}: {}\n{errors}",
            output.status
        );
    }
    let aborted = run("fail_with_no_trap", "1")?;
    let errors = String::from_utf8_lossy(&aborted.stderr);
    ensure!(
        aborted.status.code() == Some(ABORTED) && errors.contains("exceptions are off"),
        "a failure without exceptions should abort, and gave {}\n{errors}",
        aborted.status
    );
    println!("{}: {} tests pass", compiler.file_name().unwrap_or_default().display(), names.len());
    if flags.contains(&coverage::FLAG) {
        coverage::require_all_called(sh, objects)?;
    }
    Ok(())
}

fn mistakes(sh: &Shell, cxx: &str) -> Result<()> {
    let source = sh.read_file("tests/cpp/refused.cpp")?;
    let compile = |source: &str| {
        let compile = cmd!(sh, "{cxx} -std=c++17 -Iinclude -fsyntax-only -w -x c++ -");
        compile.stdin(source).env("LC_ALL", "C").quiet().ignore_status().output()
    };
    let untouched = compile(&source)?;
    ensure!(untouched.status.success(), "{}", String::from_utf8_lossy(&untouched.stderr));
    let mut count = 0;
    for case in Regex::new(r"//! (.+) => (.+)")?.captures_iter(&source) {
        let output = compile(&source.replace(&case[0], &case[1]))?;
        let text = String::from_utf8_lossy(&output.stderr);
        // Only the compiler's own words count, not the source that it quotes.
        let reason = Regex::new(&format!("(error|note): .*({})", &case[2]))?;
        ensure!(
            !output.status.success() && reason.is_match(&text),
            "`{}` should fail to compile with \"{}\", and gave:\n{text}",
            &case[1],
            &case[2]
        );
        count += 1;
    }
    ensure!(count > 0, "refused.cpp lists no mistake");
    println!("{cxx} refuses {count} mistakes");
    Ok(())
}

fn cost(sh: &Shell, cxx: &str) -> Result<()> {
    let scratch = sh.create_temp_dir()?;
    let (dir, source) = (scratch.path(), "tests/cpp/cost.cpp");
    for command in [
        cmd!(sh, "{cxx} -O2 -DSTUBS -c {source} -o {dir}/stubs.o"),
        cmd!(sh, "{cxx} -O2 -std=c++17 -Iinclude {source} {dir}/stubs.o -o {dir}/cost"),
        cmd!(
            sh,
            "valgrind -q --tool=callgrind --callgrind-out-file={dir}/counts --compress-strings=no --compress-pos=no {dir}/cost"
        ),
    ] {
        command.quiet().run()?;
    }
    // Under `fn=NAME`, the lines that start with a digit are its own costs and those of its calls.
    let counts = fs::read_to_string(dir.join("counts"))?;
    let instructions = |name: String| {
        let blocks = counts.split("\nfn=").filter(|block| block.lines().next() == Some(&name));
        let costs = blocks.flat_map(str::lines).filter(|line| line.starts_with(char::is_numeric));
        costs.filter_map(|line| line.split(' ').nth(1)?.parse::<u64>().ok()).sum::<u64>()
    };
    let mut report = String::new();
    for call in Regex::new(r"MEASURED c_(\w+)")?.captures_iter(&sh.read_file(source)?) {
        let [c, cpp] =
            ["c", "cpp"].map(|language| instructions(format!("{language}_{}", &call[1])));
        // The choice of registers moves either count by one.
        ensure!(
            0 < cpp && cpp <= c + 1,
            "{} takes {cpp} instructions in C++ and {c} in C",
            &call[1]
        );
        report += &format!(" {} {c}/{cpp}", &call[1]);
    }
    println!("{cxx}, instructions in C/C++:{report}");
    Ok(())
}
