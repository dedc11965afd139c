//! Writes, or checks, every generated file.

pub fn run(_check: bool) -> anyhow::Result<()> {
    anyhow::bail!("there is no generator yet")
}
