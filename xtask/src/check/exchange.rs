//! DLPack and Arrow against the official headers, and against nanoarrow on the fake.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::generate::bindings::toolkit::CUDA_13;
use crate::{nanoarrow, root, tools};

const DLPACK: &str = "dlpack/dlpack.h";
const NANOARROW: &str = "nanoarrow/nanoarrow_device.h";
const OUR_ARROW: &str = "cuda_shim_arrow.h";

pub fn run() -> Result<()> {
    let sh = Shell::new()?;
    let scratch = sh.create_temp_dir()?;
    stage(&sh, scratch.path())?;
    let dlpack = tools::conda(&["dlpack=1.3"])?;
    let includes = [
        "-Iinclude".to_owned(),
        "-isystemnanoarrow".to_owned(),
        format!("-isystem{}/include", dlpack.display()),
    ];
    same_layouts(&sh, &includes, "dlpack", &[DLPACK])?;
    same_layouts(&sh, &includes, "arrow", &[NANOARROW, OUR_ARROW])?;
    same_arrow_constants(&sh, &includes)?;
    headers_mix(&sh, &includes)?;
    round_trip(&sh)
}

/// Makes `dir` the shell's folder, and at once a GPU bundle, its prefix and a toolkit, with the
/// fake as the driver.
fn stage(sh: &Shell, dir: &Path) -> Result<()> {
    sh.change_dir(root());
    cmd!(sh, "cargo build --quiet --package cuda-shim-capi --package cuda-fake-libcuda").run()?;
    let built = root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let (shim, fake) = ("debug/libcuda_shim_capi.so", "debug/libcuda_fake_libcuda.so");
    let toolkit = CUDA_13.fetch()?.packages().next().context("CUDA 13 has no headers")?;
    sh.change_dir(dir);
    sh.create_dir("lib")?;
    sh.create_dir("cuda/lib64/stubs")?;
    for (link, target) in [
        ("include", root().join("include")),
        ("gpu", root().join("gpu")),
        ("kernels", root().join("kernels")),
        ("cuda/include", toolkit.join("include")),
        ("cuda/lib64/stubs/libcuda.so", built.join(fake)),
        ("lib/libcuda.so.1", built.join(fake)),
        ("lib/libcuda_shim.so", built.join(shim)),
    ] {
        cmd!(sh, "ln -s {target} {dir}/{link}").quiet().run()?;
    }
    nanoarrow::add_to_bundle(dir)?;
    cmd!(sh, "cc -shared -fPIC -Iinclude kernels/host_kernels.c -lm -o host_kernels.so")
        .quiet()
        .run()?;
    for (name, path) in [
        ("PREFIX", ""),
        ("SCRATCH", ""),
        ("CUDA_HOME", "cuda"),
        ("LD_LIBRARY_PATH", "lib"),
        ("CUDA_SYS_DRIVER", "lib/libcuda.so.1"),
        ("CUDA_FAKE_KERNELS", "host_kernels.so"),
    ] {
        sh.set_var(name, dir.join(path));
    }
    sh.set_var("CUDA_FAKE_RACES", "1");
    Ok(())
}

/// Every struct of `exchange/{module}/abi.rs` has its size, and each of its fields the offset and
/// size, that a C compiler finds in each of `headers`.
fn same_layouts(sh: &Shell, includes: &[String], module: &str, headers: &[&str]) -> Result<()> {
    let file = root().join(format!("cuda-shim/src/exchange/{module}/abi.rs"));
    let (mut rust, mut c) = (String::new(), String::new());
    for item in syn::parse_file(&sh.read_file(&file)?)?.items {
        let syn::Item::Struct(syn::ItemStruct { ident: name, fields, .. }) = item else { continue };
        let tag = if module == "arrow" { format!("struct {name}") } else { name.to_string() };
        writeln!(rust, r#"println!("{name} {{}}", size_of::<{name}>());"#)?;
        writeln!(c, r#"printf("{name} %zu\n", sizeof({tag}));"#)?;
        for field in fields.iter().filter_map(|field| field.ident.as_ref()) {
            let facts = format!("offset_of!({name}, {field}), width(|it: &{name}| &it.{field})");
            writeln!(rust, r#"println!("{name}.{field} {{}} {{}}", {facts});"#)?;
            let facts = format!("offsetof({tag}, {field}), sizeof((({tag} *)0)->{field})");
            writeln!(c, r#"printf("{name}.{field} %zu %zu\n", {facts});"#)?;
        }
    }
    ensure!(!rust.is_empty(), "{} has no struct", file.display());
    let head = "use {abi::*, std::mem::offset_of};
        fn width<S, F>(_: fn(&S) -> &F) -> usize { size_of::<F>() }";
    sh.write_file("layout.rs", format!("#[path = {file:?}] mod abi; {head} fn main() {{{rust}}}"))?;
    cmd!(sh, "rustc --edition 2024 -A dead_code layout.rs").quiet().run()?;
    let program = sh.current_dir().join("layout");
    let ours = cmd!(sh, "{program}").read()?;
    for header in headers {
        let head = format!("#include <stddef.h>\n#include <stdio.h>\n#include <{header}>");
        sh.write_file("layout.c", format!("{head}\nint main(void) {{{c}}}"))?;
        cmd!(sh, "cc {includes...} layout.c -o layout").quiet().run()?;
        for (ours, theirs) in ours.lines().zip(cmd!(sh, "{program}").read()?.lines()) {
            ensure!(ours == theirs, "Rust has {ours}, and {header} has {theirs}");
        }
    }
    Ok(())
}

/// Our header keeps nanoarrow's definitions out, so it must have all of its constants.
fn same_arrow_constants(sh: &Shell, includes: &[String]) -> Result<()> {
    let constants = |header: &str| -> Result<BTreeSet<String>> {
        let all = cmd!(sh, "cc {includes...} -dM -E -include {header} -xc -").stdin("").read()?;
        let is_wanted = |line: &&str| {
            line.starts_with("#define ARROW_FLAG_") || line.starts_with("#define ARROW_DEVICE_")
        };
        Ok(all.lines().filter(is_wanted).map(str::to_owned).collect())
    };
    let (ours, theirs) = (constants(OUR_ARROW)?, constants(NANOARROW)?);
    let different: Vec<_> = ours.symmetric_difference(&theirs).collect();
    ensure!(!ours.is_empty() && different.is_empty(), "only one header has {different:?}");
    Ok(())
}

fn headers_mix(sh: &Shell, includes: &[String]) -> Result<()> {
    let (source, program) =
        (root().join("tests/exchange/official.c"), sh.current_dir().join("mix"));
    for ours in ["cuda_shim.h", OUR_ARROW] {
        for order in [[ours, DLPACK, NANOARROW], [NANOARROW, DLPACK, ours]] {
            for language in [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++17"]] {
                let ([compiler, flags @ ..], headers) =
                    (language, order.map(|it| ["-include", it]));
                let headers = headers.as_flattened();
                cmd!(sh, "{compiler} {flags...} -Wall -Wextra -Werror {includes...} {headers...} {source} -Llib -lcuda_shim -o {program}").quiet().run()?;
                cmd!(sh, "{program}").env("CUDA_FAKE_EXIT_CODE", "99").quiet().run()?;
            }
        }
    }
    Ok(())
}

/// The GPU's own step, in several of the orders that the fake may run its work in.
fn round_trip(sh: &Shell) -> Result<()> {
    let script = "source gpu/steps/arrow.sh; build; for seed in 1 2 3 4 5; do CUDA_FAKE_SEED=$seed check; done";
    let output = cmd!(sh, "bash -euc {script}").ignore_status().output()?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "the round trip through nanoarrow failed:\n{log}");
    // nanoarrow keeps the context retained, so the fake's exit code can't be the judge.
    ensure!(!log.contains("cuda-fake: race"), "the round trip through nanoarrow races:\n{log}");
    Ok(())
}
