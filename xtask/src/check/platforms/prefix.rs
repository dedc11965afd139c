//! The platform's archive, unpacked into a folder whose name is not ASCII and used from CMake.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Cmd, Shell, cmd};

use crate::check::abi;
use crate::check::consumers::{adds, quietly};
use crate::cross::{Emulator, Platform};
use crate::dist::{self, Build};
use crate::generate::bindings::toolkit::CUDA_13;

/// The shared library, the fake, the command, and the other libraries.
fn files(platform: Platform) -> &'static [&'static str] {
    match platform {
        Platform::Windows => &[
            "bin/cuda_shim.dll",
            "lib/cuda_fake/nvcuda.dll",
            "bin/cushim.exe",
            "lib/libcuda_shim.dll.a",
            "lib/libcuda_shim.a",
            "lib/libcushim_driver.a",
            "lib/cuda_fake/libnvcuda.dll.a",
        ],
        Platform::Aarch64 => &[
            "lib/libcuda_shim.so.0",
            "lib/cuda_fake/libcuda.so.1",
            "bin/cushim",
            "lib/libcuda_shim.so",
            concat!("lib/libcuda_shim.so.", env!("CARGO_PKG_VERSION")),
            "lib/libcuda_shim.a",
            "lib/libcushim_driver.a",
            "lib/cuda_fake/libcuda.so",
        ],
    }
}

struct User<'a> {
    sh: Shell,
    platform: Platform,
    emulator: &'a dyn Emulator,
    home: PathBuf,
    prefix: PathBuf,
}

pub fn run(platform: Platform, emulator: &dyn Emulator) -> Result<()> {
    let (sh, scratch, root) = (Shell::new()?, tempfile::tempdir()?, crate::root());
    // Optimising would take minutes. `cargo xtask dist` does, with the same rules.
    let build = Build { platform: Some(platform), profile: "dev", has_command: true };
    build.run(&scratch.path().join("dist"))?;
    let (home, archive) = (scratch.path().join("é日本"), build.archive());
    sh.create_dir(&home)?;
    sh.change_dir(&home);
    quietly(cmd!(sh, "cmake -E tar xf ../dist/{archive}"))?;
    quietly(cmd!(
        sh,
        "cp -r {root}/tests/consumers/. {root}/kernels {root}/examples/cpp/pipeline ."
    ))?;
    sh.copy_file(root.join("examples/dropin/saxpy.c"), ".")?;

    let user = User { sh, platform, emulator, prefix: home.join(build.name()), home };
    user.has_the_files()?;
    user.runs_the_pipeline()?;
    user.links_each_library()?;
    user.runs_the_command()?;
    println!("{archive}: its libraries, its fake and its command work");
    Ok(())
}

impl User<'_> {
    fn has_the_files(&self) -> Result<()> {
        let (sh, expected) = (&self.sh, files(self.platform));
        let texts = ["include", "share", "lib/cmake", "lib/pkgconfig"];
        let mut found = dist::files(&self.prefix)?;
        found.retain(|file| !texts.iter().any(|folder| file.starts_with(folder)));
        let is_same = BTreeSet::from_iter(&found)
            .into_iter()
            .map(PathBuf::as_path)
            .eq(BTreeSet::from_iter(expected.iter().map(Path::new)));
        ensure!(is_same, "the archive has {found:?}, and should have {expected:?}");

        let (objdump, shared) = (self.platform.tool("objdump"), self.prefix.join(expected[0]));
        let table = quietly(cmd!(sh, "{objdump} --private-headers {shared}"))?;
        let (symbols, export) = match self.platform {
            Platform::Windows => (table.clone(), r"(?m)^\s+\[ *\d+\] (\w+)$"),
            Platform::Aarch64 => {
                (quietly(cmd!(sh, "{objdump} -T {shared}"))?, r"(?m) g +D[FO] .* (\w+)$")
            }
        };
        let export = Regex::new(export)?;
        let exported: BTreeSet<_> =
            export.captures_iter(&symbols).map(|it| it[1].to_owned()).collect();
        let declared = abi::functions("cuda_shim.h")?;
        let odd: Vec<_> = exported.symmetric_difference(&declared).collect();
        ensure!(odd.is_empty(), "in only one of the header and {}: {odd:?}", expected[0]);
        let unwanted = Regex::new(r"(?i)(DLL Name: (lib|nv|cu)|NEEDED +libcu)\S*")?.find(&table);
        ensure!(
            unwanted.is_none(),
            "{} needs more than the system's libraries: {unwanted:?}",
            expected[0]
        );
        Ok(())
    }

    /// The example's own tests run it on the fake, by CTest.
    fn runs_the_pipeline(&self) -> Result<()> {
        let launcher = self.emulator.launcher().join(";".as_ref());
        let launcher = format!("-DCMAKE_CROSSCOMPILING_EMULATOR={}", launcher.display());
        // Windows gives `main` its arguments in the ANSI code page, so this path is a plain one.
        let kernels = format!("-DKERNELS={}", crate::root().join("kernels").display());
        self.build("pipeline", &[&launcher, &kernels])?;
        let ctest = cmd!(
            self.sh,
            "ctest --test-dir pipeline/build --no-tests=error --output-on-failure -j2"
        );
        quietly(ctest.envs(self.emulator.environment())).map(drop)
    }

    fn links_each_library(&self) -> Result<()> {
        let cuda = CUDA_13.fetch()?.packages().next().context("no headers")?.join("include");
        let (cuda, from) = (
            format!("-DCUDA_HEADERS={}", cuda.display()),
            format!("-DFROM={}", self.prefix.display()),
        );
        self.build("cmake", &["-DWAY=find_package", "-DLINK_FAKE=ON", &from, &cuda])?;
        let [shared, fake] = [0, 1].map(|index| self.prefix.join(files(self.platform)[index]));
        let program = |name: &str| self.on_fake(&self.home.join("cmake/build").join(name));

        adds(program("static"))?;
        let output = quietly(program("driver"))?;
        ensure!(
            output.trim_end() == "1000 values were tripled",
            "the drop-in's user printed {output}"
        );
        let output = program("together")
            .env("CUDA_FAKE_DRIVER_VERSION", "12000")
            .env("CUDA_FAKE_EXIT_CODE", "9");
        let output = output.ignore_status().output()?;
        let [said, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        let is_right = output.status.code() == Some(9) && errors.contains("leaked primary context");
        ensure!(
            is_right && said.contains("é日本"),
            "the static library with the drop-in gave {output:?}"
        );

        if self.platform == Platform::Windows {
            self.sh.copy_file(&shared, "cmake/build")?;
        }
        adds(program("shared"))?;
        adds(program("from_c"))?;
        for library in [&shared, &fake] {
            self.sh.copy_file(library, "library.bin")?;
            quietly(program("unload").arg("./library.bin"))?;
        }
        if self.platform == Platform::Windows {
            self.sh.copy_file(&fake, "cmake/build")?;
        }
        adds(program("linked_to_fake").env_remove("CUDA_SYS_DRIVER"))
    }

    fn runs_the_command(&self) -> Result<()> {
        let command = self.on_fake(&self.prefix.join(files(self.platform)[2]));
        let report = command.args(["doctor", "--json"]).ignore_status().read()?;
        let parsed: serde_json::Value = serde_json::from_str(&report)?;
        let faults = parsed["faults"].as_array().context("the doctor lists no faults")?;
        let is_right = faults.len() == 1 && faults[0]["id"] == "fake_driver";
        ensure!(is_right && report.contains("é日本"), "`cushim doctor` said {report}");
        Ok(())
    }

    fn build(&self, project: &str, options: &[&str]) -> Result<()> {
        let (sh, prefix, cross) = (&self.sh, &self.prefix, self.platform.cmake_options());
        let cpp = self.platform.tool("g++");
        quietly(cmd!(
            sh,
            "cmake -S {project} -B {project}/build {cross...} -DCMAKE_CXX_COMPILER={cpp}
             -DCMAKE_PREFIX_PATH={prefix} {options...}"
        ))?;
        quietly(cmd!(sh, "cmake --build {project}/build --parallel 2")).map(drop)
    }

    fn on_fake(&self, program: &Path) -> Cmd<'_> {
        let (program, kernels) = match self.platform {
            Platform::Windows => (program.with_extension("exe"), "libhost_kernels.dll"),
            Platform::Aarch64 => (program.into(), "libhost_kernels.so"),
        };
        self.emulator
            .command(&self.sh, &program)
            .env("CUDA_SYS_DRIVER", self.prefix.join(files(self.platform)[1]))
            .env("CUDA_FAKE_KERNELS", self.home.join("pipeline/build").join(kernels))
            .env("CUDA_FAKE_RACES", "1")
    }
}
