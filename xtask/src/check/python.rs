//! Lints and type-checks every Python file.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::tools;

const TOOLS: [&str; 2] = ["mypy==2.5.0", "ruff==0.17.8"];

pub fn run() -> Result<()> {
    let tools = tools::cached("python", &TOOLS, |sh, dir| {
        cmd!(sh, "python3 -m venv {dir}").run()?;
        Ok(cmd!(sh, "{dir}/bin/pip install -q --no-compile {TOOLS...}").run()?)
    })?;
    let sh = Shell::new()?;
    sh.change_dir(crate::root());
    let files = cmd!(sh, "git ls-files -co --exclude-standard *.py").quiet().read()?;
    let files: &Vec<_> = &files.lines().collect();
    ensure!(!files.is_empty(), "git lists no Python file");
    cmd!(sh, "{tools}/bin/ruff check -q --no-cache {files...}").quiet().run()?;
    cmd!(sh, "{tools}/bin/ruff format -q --no-cache --diff {files...}").quiet().run()?;
    Ok(cmd!(sh, "{tools}/bin/mypy --cache-dir target/mypy {files...}").quiet().run()?)
}
