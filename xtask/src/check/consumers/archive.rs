//! The prebuilt archive, unpacked and then moved to another folder.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::{User, adds, quietly};

const SIZE_LIMIT: u64 = 3 << 19;

pub fn libraries(user: &User) -> Result<()> {
    let User { sh, prefix, .. } = user;
    let (shared, archive) = (prefix.join("lib/libcuda_shim.so"), prefix.join("lib/libcuda_shim.a"));
    let declared = crate::check::abi::functions("cuda_shim.h")?;
    for (file, table) in [(&shared, "--dynamic"), (&archive, "--extern-only")] {
        let names = quietly(cmd!(sh, "nm {table} --defined-only --format=just-symbols {file}"))?;
        let names = names.lines().filter(|line| !line.is_empty() && !line.ends_with(':'));
        let exported: BTreeSet<_> = names.map(str::to_owned).collect();
        let odd: Vec<_> = exported.symmetric_difference(&declared).collect();
        ensure!(odd.is_empty(), "in only one of the header and {}: {odd:?}", file.display());
    }

    let size = fs::metadata(&shared)?.len();
    println!("libcuda_shim.so is {size} bytes, and exports {} functions", declared.len());
    ensure!(size < SIZE_LIMIT, "the shared library is {size} bytes, over {SIZE_LIMIT}");
    let needed = user.needed(&shared)?;
    ensure!(!needed.iter().any(|name| name.starts_with("libcu")), "it links to {needed:?}");
    quietly(cmd!(sh, "cc unload.c -ldl -o unload"))?;
    quietly(cmd!(sh, "./unload {shared}"))?;

    let root = crate::root().to_string_lossy();
    for file in crate::dist::files(prefix)? {
        let name = file.display();
        ensure!(!name.to_string().starts_with("lib/libcuda.so"), "the fake is on the library path");
        let text = fs::read_to_string(prefix.join(&file)).unwrap_or_default();
        ensure!(!text.contains(&*root), "{name} names the checkout, so the prefix can't move");
    }
    Ok(())
}

pub fn pkg_config(user: &User) -> Result<()> {
    let lib = user.prefix.join("lib");
    for (package, kind) in [("cuda-shim", "shared"), ("cuda-shim-static", "static")] {
        let flags = flags(user, &["--cflags", "--libs", package])?;
        quietly(cmd!(user.sh, "cc -std=c99 main.c {flags...} -o {package}"))?;
        user.links(package, kind)?;
        adds(user.on_fake(package).env("LD_LIBRARY_PATH", &lib))?;
        let version = self::flags(user, &["--modversion", package])?;
        ensure!(version == [env!("CARGO_PKG_VERSION")], "{package} has the version {version:?}");
    }
    let (cuda, dropin) =
        (&user.cuda_headers, flags(user, &["--cflags", "--libs", "cuda-shim-driver"])?);
    quietly(cmd!(user.sh, "cc -I{cuda} saxpy.c {dropin...} -o cuda-shim-driver"))?;
    user.uses_dropin("cuda-shim-driver")?;
    let fake = flags(user, &["--variable=fake", "cuda-shim"])?.concat();
    adds(user.on_fake("cuda-shim-static").env("CUDA_SYS_DRIVER", fake))
}

/// Links ours beside another Rust static library. The other is linked whole, in either order, so
/// that any clash of symbols shows.
pub fn beside_rust(user: &User) -> Result<()> {
    let sh = &user.sh;
    quietly(cmd!(sh, "rustc --edition=2024 --crate-type=staticlib neighbour.rs"))?;
    let ours = flags(user, &["--cflags", "--libs", "cuda-shim-static"])?;
    let theirs = ["-Wl,--whole-archive", "libneighbour.a", "-Wl,--no-whole-archive"];
    let theirs = theirs.map(str::to_owned);
    for libraries in [[&ours[..], &theirs].concat(), [&theirs[..], &ours].concat()] {
        quietly(cmd!(sh, "cc -DNEIGHBOUR main.c {libraries...} -lpthread -ldl -lm -o beside"))?;
        adds(user.on_fake("beside"))?;
    }
    Ok(())
}

/// The example's own test runs it on the fake, under several orders of work.
pub fn pipeline(user: &User) -> Result<()> {
    let (User { sh, prefix, home, .. }, root) = (user, crate::root());
    quietly(cmd!(sh, "cp -r {root}/examples/cpp/pipeline ."))?;
    quietly(cmd!(
        sh,
        "cmake -S pipeline -B pipeline/build -DCMAKE_PREFIX_PATH={prefix} -DKERNELS={home}/kernels"
    ))?;
    quietly(cmd!(sh, "cmake --build pipeline/build"))?;
    quietly(cmd!(sh, "ctest --test-dir pipeline/build --no-tests=error --output-on-failure"))?;
    Ok(())
}

fn flags(user: &User, query: &[&str]) -> Result<Vec<String>> {
    let folder = user.prefix.join("lib/pkgconfig");
    let flags = quietly(cmd!(user.sh, "pkg-config {query...}").env("PKG_CONFIG_LIBDIR", folder))?;
    Ok(flags.split_whitespace().map(str::to_owned).collect())
}
