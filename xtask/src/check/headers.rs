//! The C header compiles without a warning: as C and C++, alone and on either side of CUDA's
//! headers, and under nvcc. So do the C examples. Every header compiles for Windows too, under MinGW
//! and under clang in MSVC mode.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::generate::bindings::toolkit::{CUDA_12_9, CUDA_13};
use crate::generate::files_under;
use crate::{images, root};

const PROBE: &str = "xtask/src/check/headers_probe.c";
const WARNINGS: &str = "-Werror -pedantic -Wall -Wextra -Wconversion -Wshadow -Wcast-qual";
const C: &str = "-xc -std=c99 -Wstrict-prototypes";
const CPP: &str = "-xc++ -std=c++17 -Wold-style-cast";
const COMPILERS: [(&str, &str); 4] = [("gcc", C), ("clang", C), ("g++", CPP), ("clang++", CPP)];

const CPP_PROBE: &str = "xtask/src/check/headers_probe.cpp";
const WINDOWS: &str = "xtask/src/check/headers_windows.h";
/// The last three are for MinGW's headers, after which [`WINDOWS`] undefines `__GNUC__`.
const MSVC: &str = "--driver-mode=cl --target=x86_64-pc-windows-msvc /Zs /W4 /WX -Wgnu -Wconversion \
                    -Xclang -fgnuc-version=12 -D__STRICT_ANSI__";
const MSVC_C: [&str; 1] = ["/TC"];
/// With exceptions and MSVC's late parsing of templates, and then with neither.
const MSVC_CPP: [&str; 2] = ["/TP /std:c++17 /EHsc", "/TP /std:c++20 /permissive-"];

pub fn run() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    for_windows(&sh)?;
    let toolkits = [CUDA_13.fetch()?, CUDA_12_9.fetch()?];
    let examples = files_under(&root().join("examples/c"))?;
    for (compiler, language) in COMPILERS {
        let compile = || {
            let flags = WARNINGS.split(' ').chain(language.split(' '));
            cmd!(sh, "{compiler} -fsyntax-only -Iinclude {flags...}").quiet()
        };
        compile().arg(PROBE).run()?;
        compile().arg("include/cushim_driver.h").run()?;
        for toolkit in &toolkits {
            let cuda: Vec<_> =
                toolkit.includes().iter().map(|flag| flag.replacen("-I", "-isystem", 1)).collect();
            if language == C {
                compile().args(&cuda).args(&examples).run()?;
            }
            for order in ["-DCUDA_FIRST", "-DCUDA_LAST"] {
                compile().args(&cuda).args([order, PROBE]).run()?;
            }
            let wrong = compile().args(&cuda).args(["-DCUDA_LAST", "-DWRONG_HANDLE", PROBE]);
            let complaint = wrong.ignore_status().read_stderr()?;
            ensure!(complaint.contains("CUevent_st"), "{compiler} took an event as a stream");
            let wrong = compile().args(&cuda).args(["-DCUDA_LAST", "-DWRONG_POINTER", "-w", PROBE]);
            let complaint = wrong.ignore_status().read_stderr()?;
            ensure!(complaint.contains("error"), "{compiler} took another function's pointer");
        }
    }
    let scratch = sh.create_temp_dir()?;
    let object = scratch.path().join("builds.o");
    for nvcc in [images::nvcc(12)?, images::nvcc(13)?] {
        let flags = "-std=c++17 -arch=sm_80 -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror";
        let flags = flags.split(' ');
        cmd!(sh, "{nvcc} {flags...} -Iinclude -c gpu/own-kernels/builds.cu -o {object}")
            .quiet()
            .run()?;
    }
    Ok(())
}

/// With `<windows.h>` first. Microsoft's own compiler, preprocessor and libraries are not here.
fn for_windows(sh: &Shell) -> Result<()> {
    for header in files_under(&root().join("include"))? {
        // MSVC reads a source in the machine's code page.
        ensure!(sh.read_file(&header)?.is_ascii(), "{} is not all ASCII", header.display());
    }
    let scratch = sh.create_temp_dir()?;
    let others = scratch.path().join("others.c");
    let include = |name| format!("#include <{name}.h>\n");
    let text = ["cuda_fake", "cuda_shim_arrow", "cushim_driver", "cuda_shim"].map(include).concat();
    sh.write_file(&others, text + "#include \"headers_probe.c\"\n")?;
    let (c, cpp) = (others.as_path(), Path::new(CPP_PROBE));

    for (compiler, language, sources) in [("gcc", C, &[c][..]), ("g++", CPP, &[c, cpp])] {
        let mingw = format!("x86_64-w64-mingw32-{compiler}-posix");
        let flags = WARNINGS.split(' ').chain(language.split(' '));
        let common = ["-Iinclude", "-Ixtask/src/check"];
        cmd!(sh, "{mingw} -fsyntax-only {common...} {flags...} -include {WINDOWS} {sources...}")
            .quiet()
            .run()?;

        // The compiler lists its folders of headers, each after a space. clang has its own intrinsics.
        let kind = language.split(' ').take(1);
        let list =
            cmd!(sh, "{mingw} {kind...} -fsyntax-only -Wp,-v -").stdin("").quiet().read_stderr()?;
        let folders = list.lines().filter_map(|line| line.strip_prefix(' '));
        let folders = folders.filter(|it| it.contains("c++") || it.ends_with("mingw32/include"));
        let system: Vec<_> = folders.map(|folder| format!("/imsvc{folder}")).collect();
        for mode in if language == C { &MSVC_C[..] } else { &MSVC_CPP } {
            let (flags, system) = (MSVC.split(' ').chain(mode.split(' ')), &system);
            cmd!(sh, "clang {flags...} {common...} {system...} /FI{WINDOWS} -- {sources...}")
                .quiet()
                .run()?;
        }
    }

    // The flag makes MinGW export only what is marked, as MSVC does.
    let dll = scratch.path().join("host_kernels.dll");
    let link = "-shared -Wl,--exclude-all-symbols -Iinclude kernels/host_kernels.c".split(' ');
    cmd!(sh, "x86_64-w64-mingw32-gcc-posix {link...} -o {dll}").quiet().run()?;
    let tables = cmd!(sh, "x86_64-w64-mingw32-objdump -p {dll}").quiet().read()?;
    ensure!(tables.contains("] cuda_fake_kernels"), "a DLL does not export cuda_fake_kernels");
    Ok(())
}
