//! The drop-in for `-lcuda`, as it is shipped, under programs that are built with NVIDIA's headers.

mod forwarding;
mod linking;
mod loading;
mod programs;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::generate::bindings::toolkit::{CUDA_12_0, CUDA_12_9, CUDA_13, Toolkit};
use crate::{dist, root};

type Part = (&'static str, fn(&Bench) -> Result<()>);

const PARTS: &[Part] = &[
    ("the archive's symbols", linking::symbols),
    ("a small program's size", linking::size),
    ("plug-ins", linking::plugins),
    ("beside the shim and a static cudart", linking::beside),
    ("every symbol's arguments and cost", forwarding::run),
    ("unchanged programs", programs::unchanged),
    ("CUSHIM_DRIVER_SYMBOL", programs::symbol_macro),
    ("before main and at exit", programs::early_and_late),
    ("tracing", programs::traced),
    ("the header, and no driver", loading::run),
];

/// The flags that take the place of `-lcuda`.
const DROPIN: [&str; 4] = ["-lcushim_driver", "-lpthread", "-ldl", "-lm"];

/// A scratch folder with a prefix in it.
struct Bench {
    sh: Shell,
    home: PathBuf,
    /// Oldest first.
    toolkits: [Toolkit; 3],
}

/// How a program ended, and what it printed. `@` stands for the scratch folder.
#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    output: String,
    errors: String,
}

pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let bench = Bench::new(&scratch.path().canonicalize()?)?;
    for (name, part) in PARTS {
        let start = Instant::now();
        part(&bench).with_context(|| format!("{name} failed"))?;
        println!("{name}: ok in {:.0?}", start.elapsed());
    }
    Ok(())
}

impl Bench {
    fn new(home: &Path) -> Result<Self> {
        let toolkits = [CUDA_12_0.fetch()?, CUDA_12_9.fetch()?, CUDA_13.fetch()?];
        let bench = Self { sh: Shell::new()?, home: home.into(), toolkits };
        bench.sh.change_dir(home);
        dist::prefix(&home.join("prefix"))?;
        let only = format!("-DONLY={home:?}");
        bench.library("cuda-sys/tests/loader/hide.c", "hide.so", &[&only])?;
        bench.library("kernels/host_kernels.c", "host_kernels.so", &["-lm"])?;
        Ok(bench)
    }

    fn newest(&self) -> &Toolkit {
        &self.toolkits[2]
    }

    fn fake(&self) -> PathBuf {
        self.home.join("prefix/lib/cuda_fake/libcuda.so.1")
    }

    /// Compiles `source`, a path from the root. The libraries are still to be added.
    fn compile(&self, toolkit: &Toolkit, source: impl AsRef<Path>, output: &str) -> Cmd<'_> {
        let source = root().join(source);
        let compiler =
            if source.extension().is_some_and(|end| end == "cpp") { "c++" } else { "cc" };
        let cuda = toolkit.includes().into_iter().map(|flag| flag.replacen("-I", "-isystem", 1));
        cmd!(
            self.sh,
            "{compiler} -Wall -Werror -Iprefix/include -Lprefix/lib {cuda...} {source} -o {output}"
        )
        .quiet()
    }

    fn library(&self, source: &str, output: &str, flags: &[&str]) -> Result<()> {
        Ok(self
            .compile(self.newest(), source, output)
            .args(["-shared", "-fPIC"])
            .args(flags)
            .run()?)
    }

    /// A command that finds no driver, even on a machine that has one.
    fn without_driver(&self, program: &str) -> Cmd<'_> {
        let command = self.sh.cmd(self.home.join(program)).env_clear();
        command.env("LD_AUDIT", self.home.join("hide.so"))
    }

    fn on_fake(&self, program: &str) -> Cmd<'_> {
        self.without_driver(program)
            .env("CUDA_SYS_DRIVER", self.fake())
            .env("CUDA_FAKE_RACES", "1")
            .env("CUDA_FAKE_KERNELS", self.home.join("host_kernels.so"))
    }

    /// Runs `command` where the programs expect to find `kernels/kernels.ptx`.
    fn ran(&self, command: Cmd) -> Result<Ran> {
        let ran = std::process::Command::from(command).current_dir(root()).output()?;
        let text =
            |bytes| String::from_utf8_lossy(bytes).replace(&*self.home.to_string_lossy(), "@");
        Ok(Ran { code: ran.status.code(), output: text(&ran.stdout), errors: text(&ran.stderr) })
    }

    /// The output of a command that must succeed, with nothing on its standard error.
    fn output(&self, command: Cmd) -> Result<String> {
        let (shown, ran) = (command.to_string(), self.ran(command)?);
        ensure!(ran.code == Some(0) && ran.errors.is_empty(), "`{shown}` gave {ran:#?}");
        Ok(ran.output)
    }

    fn needs_no_libcuda(&self, file: &str) -> Result<()> {
        let table = cmd!(self.sh, "readelf --dynamic {file}").read()?;
        ensure!(table.contains("libc.so") && !table.contains("libcuda."), "{file} has:\n{table}");
        Ok(())
    }
}

/// Fails unless `text` has each of `parts`, in order.
fn has(text: &str, parts: &[&str]) -> Result<()> {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).with_context(|| format!("no {part:?} in:\n{text}"))?.1;
    }
    Ok(())
}
