//! The `cushim` command.

mod doctor;
mod inspect;
mod latency;
mod output;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// With no command, runs a kernel, verifies its result and times launches.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Checks the CUDA installation, and gives the cause and cure of each fault.
    Doctor(doctor::Args),
    /// Measures launches, events and batches against direct calls to the driver.
    Latency(latency::Args),
    /// Lists the device code in a file, and tells whether it runs on a GPU.
    Inspect(inspect::Args),
}

fn main() -> ExitCode {
    let (result, json) = match Cli::parse().command {
        None => (latency::first_look().map(|()| ExitCode::SUCCESS), false),
        Some(Command::Doctor(args)) => (doctor::run(&args), args.json),
        Some(Command::Latency(args)) => {
            (latency::run(&args).map(|()| ExitCode::SUCCESS), args.json)
        }
        Some(Command::Inspect(args)) => return inspect::run(&args),
    };
    result.unwrap_or_else(|error| {
        let message = format!("{error:#}");
        eprintln!("cushim: {message}");
        if json {
            let _already_reported = output::print_json(&serde_json::json!({ "error": message }));
        }
        ExitCode::FAILURE
    })
}
