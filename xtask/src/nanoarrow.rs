//! nanoarrow's C sources, an independent implementation of Arrow's device interface.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{dist, tools};

const VERSION: [&str; 3] = ["0", "9", "0"];
/// Of the Python package's source archive, the only package that has the CUDA part.
const SHA256: &str = "1ce15bbed8532839347faa78824c5dbd3769bff60661003e34c6fba5dd881bd3";

/// pip asks the build backend for a source archive's metadata, and nanoarrow's compiles the whole
/// package to answer, which takes minutes. This one gives the metadata that the archive holds.
const BACKEND: &str = "\
import os, shutil
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    os.mkdir(f'{folder}/nanoarrow.dist-info')
    shutil.copy('PKG-INFO', f'{folder}/nanoarrow.dist-info/METADATA')
    return 'nanoarrow.dist-info'
";

/// The folder to put on the include path. The sources are `nanoarrow/{common,device}/*.c`.
pub fn sources() -> Result<PathBuf> {
    tools::cached("nanoarrow", &[SHA256], |sh, dir| {
        let (version, scratch) = (VERSION.join("."), sh.create_temp_dir()?);
        sh.change_dir(scratch.path());
        sh.write_file("backend/mesonpy.py", BACKEND)?;
        sh.write_file("pin.txt", format!("nanoarrow=={version} --hash=sha256:{SHA256}"))?;
        cmd!(sh, "python3 -m pip download -q --no-deps --no-binary nanoarrow --no-build-isolation -r pin.txt")
            .env("PYTHONPATH", scratch.path().join("backend"))
            .run()?;
        let top = format!("nanoarrow-{version}");
        let library = format!("{top}/subprojects/arrow-nanoarrow/src/nanoarrow");
        cmd!(sh, "tar xf {top}.tar.gz {library}").run()?;
        let (library, to) = (scratch.path().join(library), dir.join("nanoarrow"));
        for file in dist::files(&library)? {
            let folder = file.parent().and_then(Path::to_str).context("a file has a folder")?;
            let is_c = file.extension().is_some_and(|end| end == "c" || end == "h");
            if is_c && ["", "common", "device"].contains(&folder) {
                sh.write_file(to.join(&file), sh.read_binary_file(library.join(&file))?)?;
            }
        }
        let mut config = sh.read_file(library.join("nanoarrow_config.h.in"))?;
        let [major, minor, patch] = VERSION;
        for (name, value) in [
            ("VERSION_MAJOR", major),
            ("VERSION_MINOR", minor),
            ("VERSION_PATCH", patch),
            ("VERSION", &version),
            ("NAMESPACE_DEFINE", ""),
        ] {
            config = config.replace(&format!("@NANOARROW_{name}@"), value);
        }
        Ok(sh.write_file(to.join("nanoarrow_config.h"), config)?)
    })
}

/// Copies the sources to where `gpu/steps/arrow.sh` builds them.
pub fn add_to_bundle(dir: &Path) -> Result<()> {
    let (sh, from, to) = (Shell::new()?, sources()?, dir.join("nanoarrow"));
    Ok(cmd!(sh, "cp -RT {from} {to}").quiet().run()?)
}
