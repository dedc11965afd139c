//! The `cushim` command.

mod inspect;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Lists the device code in a file, and tells whether it runs on a GPU.
    Inspect(inspect::Args),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Inspect(args) => inspect::run(&args),
    }
}
