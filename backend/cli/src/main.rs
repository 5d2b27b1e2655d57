//! `lathe-run`: the four stages of a compiled program, with the flags and the files of `lathe`.

mod arguments;
mod atomic;
mod folders;
mod host;
mod inputs;
mod npy;
mod stages;
mod storage;

use std::io::Write;
use std::process::ExitCode;

use arguments::{Arguments, Stage};
use clap::Parser;
use lathe_runtime::{Error, Result};
use serde_json::json;
use stages::Report;

fn run(arguments: &Arguments) -> Result<Report> {
    let machine = &host::machine(arguments.threads)?;
    match &arguments.stage {
        Stage::Keygen(stage) => stages::keygen(machine, stage),
        Stage::Encrypt(stage) => stages::encrypt(machine, stage),
        Stage::Evaluate(stage) => stages::evaluate(machine, stage),
        Stage::Decrypt(stage) => stages::decrypt(machine, stage),
    }
}

/// The status is 0 when done, 1 for a program that misses the goal or a failure of the system, and 2 for bad input.
fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let (printed, status) = match run(&arguments) {
        Ok(report) => (if arguments.json { format!("{:#}\n", report.json) } else { report.text }, 0),
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            let printed =
                if arguments.json { format!("{:#}\n", json!({"error": error.to_string()})) } else { String::new() };
            (printed, if matches!(error, Error::Invalid(_)) { 2 } else { 1 })
        }
    };
    std::io::stdout().write_all(printed.as_bytes()).map_or(ExitCode::FAILURE, |()| status.into())
}
