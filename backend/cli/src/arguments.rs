//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

/// Runs a program that `lathe compile` wrote, stage by stage.
#[derive(Parser)]
#[command(name = "lathe-run", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub stage: Stage,
    /// Threads to use [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print one JSON value, and nothing else, on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Stage {
    /// Make a key set for a compiled program
    Keygen(Keygen),
    /// Encrypt a program's inputs. The public ones are written beside them, in the clear
    Encrypt(Encrypt),
    /// Run a program on encrypted inputs, or on each case in a folder of them. It needs no secret
    Evaluate(Evaluate),
    /// Decrypt a program's results, or each case in a folder of them
    Decrypt(Decrypt),
}

#[derive(Args)]
pub struct Safety {
    /// Security level, from 80 to 256 [default: 128]
    #[arg(long, value_name = "BITS")]
    pub security: Option<f64>,
    /// Failure probability of a whole run, as the file states it: 2^-40, 2**-40, 1e-12 [default: 2^-128]
    #[arg(long, value_name = "P", value_parser = log2_probability)]
    pub p_fail: Option<f64>,
    /// Failure probability of each bootstrap, as tfhe-rs counts
    #[arg(long, value_name = "P", value_parser = log2_probability, conflicts_with = "p_fail")]
    pub p_fail_per_bootstrap: Option<f64>,
    /// Waive the security level and the failure probability. For tests only
    #[arg(long)]
    pub allow_insecure: bool,
}

fn log2_probability(text: &str) -> Result<f64, &'static str> {
    let log2 = match text.strip_prefix("2^").or(text.strip_prefix("2**")) {
        Some(exponent) => exponent.trim_matches(['(', ')']).parse(),
        None => text.parse().map(f64::log2),
    };
    log2.ok().filter(|log2| log2.is_finite() && *log2 < 0.0).ok_or("it must be between 0 and 1, like 2^-40 or 1e-12")
}

#[derive(Args)]
pub struct Keygen {
    /// A compiled program, or its client's file
    pub program: PathBuf,
    /// Write secret.key, evaluation.key and any public.key here
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
    #[command(flatten)]
    pub safety: Safety,
}

#[derive(Args)]
pub struct Encrypt {
    /// A compiled program, or its client's file
    pub program: PathBuf,
    /// secret.key or public.key, or its folder
    #[arg(long, value_name = "PATH")]
    pub key_path: PathBuf,
    /// Write here; a folder, for many cases
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// One input: x=3, x=0xff, x=[1,2,3] or x=file.npy. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub input: Vec<String>,
    /// Inputs in a JSON or .npy file; - for standard input
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<String>,
    #[command(flatten)]
    pub safety: Safety,
}

#[derive(Args)]
pub struct Evaluate {
    /// A program that `lathe compile` wrote
    pub program: PathBuf,
    /// The inputs, or each party's share of them
    pub ciphertexts: Vec<PathBuf>,
    /// evaluation.key, or its folder
    #[arg(long, value_name = "PATH")]
    pub key_path: PathBuf,
    /// Write here; a folder, for many cases
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// A secret input, from other ciphertexts. Repeatable
    #[arg(long, value_name = "NAME=FILE[:OUTPUT]")]
    pub feed: Vec<String>,
    /// A public input. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub input: Vec<String>,
    /// Write the results in their smallest form
    #[arg(long)]
    pub compress: bool,
}

#[derive(Args)]
pub struct Decrypt {
    /// A compiled program, or its client's file
    pub program: PathBuf,
    pub ciphertexts: PathBuf,
    /// secret.key, or its folder
    #[arg(long, value_name = "PATH")]
    pub key_path: PathBuf,
}
