//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

const EXAMPLE: &str = "Example:
  lathe-run keygen score.client -o keys
  lathe-run encrypt score.client --key-path keys --input 'x=[1,0,7,3]' --input bias=2 -o inputs.ct
  lathe-run evaluate score.lathe inputs.ct --key-path keys -o result.ct
  lathe-run decrypt score.client result.ct --key-path keys";

/// Runs a program that `lathe compile` wrote, without Python.
///
/// The client makes keys, encrypts and decrypts, and the server evaluates. Each step reads and writes the same files as
/// the `lathe` command of the same name. The exit status is 0 on success, 2 for bad input, and 1 if the program misses
/// your security level or failure probability, or if the system fails.
#[derive(Parser)]
#[command(name = "lathe-run", version, after_help = EXAMPLE)]
pub struct Arguments {
    #[command(subcommand)]
    pub stage: Stage,
    /// How many threads to use [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Stage {
    /// Make the keys for a compiled program: secret.key for the client, and evaluation.key for the server
    Keygen(Keygen),
    /// Encrypt a program's inputs. Public inputs are stored in the same file, unencrypted
    Encrypt(Encrypt),
    /// Evaluate a compiled program on encrypted inputs. It needs no secret key
    Evaluate(Evaluate),
    /// Decrypt a program's results and print them
    Decrypt(Decrypt),
}

#[derive(Args)]
#[command(next_help_heading = "Security and failure probability")]
pub struct Safety {
    /// The required security level, from 80 to 256 bits [default: 128]
    #[arg(long, value_name = "BITS")]
    pub security: Option<f64>,
    /// The highest failure probability of a whole run that you accept, such as 2^-40 [default: 2^-128]
    #[arg(long, value_name = "P", value_parser = log2_probability)]
    pub p_fail: Option<f64>,
    /// Limit the failure probability of each bootstrap instead, as tfhe-rs does
    #[arg(long, value_name = "P", value_parser = log2_probability, conflicts_with = "p_fail")]
    pub p_fail_per_bootstrap: Option<f64>,
    /// Accept any security level and any failure probability. Use this only in tests
    #[arg(long)]
    pub allow_insecure: bool,
}

fn log2_probability(text: &str) -> Result<f64, &'static str> {
    let log2 = match text.strip_prefix("2^").or(text.strip_prefix("2**")) {
        Some(exponent) => exponent.trim_matches(['(', ')']).parse(),
        None => text.parse().map(f64::log2),
    };
    log2.ok()
        .filter(|log2| log2.is_finite() && *log2 < 0.0)
        .ok_or("a probability must be between 0 and 1, such as 2^-40 or 1e-12")
}

#[derive(Args)]
pub struct Keygen {
    /// A compiled program, or its client file
    pub program: PathBuf,
    /// Write the keys to this folder. Existing keys are never overwritten
    #[arg(short, long, value_name = "FOLDER")]
    pub output: PathBuf,
    #[command(flatten)]
    pub safety: Safety,
}

#[derive(Args)]
pub struct Encrypt {
    /// A compiled program, or its client file
    pub program: PathBuf,
    /// The file secret.key or public.key, or the folder that holds it
    #[arg(long, value_name = "PATH")]
    pub key_path: PathBuf,
    /// Write the encrypted inputs to this file. For several cases, give a folder, which gets a file for each run
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Give one input, as in x=3, x=0xff, x=[1,2,3] or x=file.npy. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub input: Vec<String>,
    /// Read the inputs from a JSON or .npy file, or from standard input (-). The file may hold several cases
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<String>,
    #[command(flatten)]
    pub safety: Safety,
}

#[derive(Args)]
pub struct Evaluate {
    /// A program that `lathe compile -o` wrote
    pub program: PathBuf,
    /// The file or folder that `encrypt` wrote. If several parties each encrypted some inputs, give all their files
    pub ciphertexts: Vec<PathBuf>,
    /// The file evaluation.key, or the folder that holds it
    #[arg(long, value_name = "PATH")]
    pub key_path: PathBuf,
    /// Write the encrypted results to this file. If the inputs are a folder, give a folder
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Take the secret input NAME from a ciphertext file, such as an earlier result of a reusable program. Repeatable
    #[arg(long, value_name = "NAME=FILE[:OUTPUT]")]
    pub feed: Vec<String>,
    /// Give the value of a public input. Repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub input: Vec<String>,
    /// Compress the results, so that they are smaller to send. `decrypt` reads either form
    #[arg(long)]
    pub compress: bool,
}

#[derive(Args)]
pub struct Decrypt {
    /// A compiled program, or its client file
    pub program: PathBuf,
    /// The file or folder that `evaluate` wrote
    pub ciphertexts: PathBuf,
    /// The file secret.key, or the folder that holds it
    #[arg(long, value_name = "PATH")]
    pub key_path: PathBuf,
}
