//! The C++ header under g++, clang++ and nvcc: no warning, the mistakes that must not compile, and
//! no more instructions than the C calls. `tests/cpp_api.rs` runs its behaviour.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

const WARNINGS: [&str; 7] =
    ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast", "-Werror"];

pub fn run() -> Result<()> {
    std::thread::scope(|scope| {
        let clang = scope.spawn(|| host_compiler("clang++").and_then(|()| nvcc()));
        host_compiler("g++")?;
        clang.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn host_compiler(cxx: &str) -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(crate::root());
    let parse = || cmd!(sh, "{cxx} -Iinclude -fsyntax-only -x c++").quiet();
    for (standard, file) in [("17", "objects"), ("20", "memory"), ("17", "work")] {
        parse()
            .args(WARNINGS)
            .arg(format!("-std=c++{standard}"))
            .arg(format!("tests/cpp/{file}.cpp"))
            .run()?;
    }
    let bare = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "tests/cpp/no_exceptions.cpp"];
    parse().args(WARNINGS).args(bare).run()?;

    let start = Instant::now();
    parse().args(["-std=c++17", "-"]).stdin("#include <cuda_shim.hpp>").run()?;
    println!("{cxx} parses cuda_shim.hpp in {:.0?}", start.elapsed());
    mistakes(&sh, cxx).and_then(|()| cost(&sh, cxx)).with_context(|| format!("with {cxx}"))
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

fn nvcc() -> Result<()> {
    let sh = Shell::new()?;
    let scratch = sh.create_temp_dir()?;
    let object = scratch.path().join("out.o");
    sh.change_dir(crate::root());
    for (major, source, exceptions) in [
        (12, "gpu/cpp/own_kernel.cu", "-fno-exceptions"),
        (13, "gpu/cpp/own_kernel.cu", "-fexceptions"),
        (13, "tests/cpp/memory.cpp", "-fexceptions"),
        (13, "tests/cpp/work.cpp", "-fexceptions"),
    ] {
        let nvcc = crate::images::nvcc(major)?;
        let flags = ["-std=c++17", "-arch=sm_75", "--Werror=all-warnings", "-Iinclude", "-x=cu"];
        cmd!(sh, "{nvcc} {flags...} -Xcompiler={exceptions} -c {source} -o {object}")
            .quiet()
            .run()?;
    }
    Ok(())
}
