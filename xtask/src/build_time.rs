//! Times a clean release build of one small program on cuda-sys and on cudarc. It only reports.

use std::fs;
use std::time::Instant;

use anyhow::Result;
use xshell::{Shell, cmd};

const ROUNDS: usize = 5;

const ON_CUDA_SYS: &str = r#"
fn main() {
    let mut count = 0;
    println!("{:?}", unsafe { (cuda_sys::driver::cuInit(0), cuda_sys::runtime::cudaGetDeviceCount(&mut count)) });
}"#;

const ON_CUDARC: &str = r#"
fn main() {
    let mut count = 0;
    println!("{:?}", unsafe { (cudarc::driver::sys::cuInit(0), cudarc::runtime::sys::cudaGetDeviceCount(&mut count)) });
}"#;

/// The fewest features that give both APIs.
const CUDARC: &str = r#"cudarc = { version = "0.19", default-features = false, features = ["std", "driver", "runtime", "dynamic-loading", "cuda-13000"] }"#;

pub fn run() -> Result<()> {
    let (sh, scratch) = (Shell::new()?, tempfile::tempdir()?);
    let cuda_sys = format!("cuda-sys = {{ path = {:?} }}", crate::root().join("cuda-sys"));
    let programs = [("cuda-sys", cuda_sys.as_str(), ON_CUDA_SYS), ("cudarc", CUDARC, ON_CUDARC)];
    for (name, dependency, source) in programs {
        sh.change_dir(sh.create_dir(scratch.path().join(name))?);
        let package = "[package]\nname = \"program\"\nedition = \"2024\"\n[workspace]";
        sh.write_file("Cargo.toml", format!("{package}\n[dependencies]\n{dependency}\n"))?;
        sh.write_file("src/main.rs", source)?;
        fs::copy(crate::root().join("Cargo.lock"), sh.current_dir().join("Cargo.lock"))?;
        cmd!(sh, "cargo fetch --quiet").quiet().run()?;
    }
    // A compiler cache would make the builds anything but clean.
    sh.set_var("RUSTC_WRAPPER", "");
    let mut seconds = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for index in [round % 2, 1 - round % 2] {
            sh.change_dir(scratch.path().join(programs[index].0));
            let (target, start) = (format!("target-{round}"), Instant::now());
            cmd!(sh, "cargo build --quiet --release --offline --target-dir {target}")
                .quiet()
                .run()?;
            seconds[index].push(start.elapsed().as_secs_f64());
        }
    }
    let ratio =
        median(seconds[0].iter().zip(&seconds[1]).map(|(ours, theirs)| ours / theirs).collect());
    for ((name, ..), seconds) in programs.iter().zip(seconds) {
        println!("{name:<10}{:5.2} s, the median of {seconds:.2?}", median(seconds.clone()));
    }
    let met = |limit| if ratio <= limit { "met" } else { "missed" };
    println!("ratio     {ratio:5.2}; must <= 1 {}; aim 0.5 {}", met(1.0), met(0.5));
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
