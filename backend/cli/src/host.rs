//! What this computer and its environment give a stage: threads, instructions, memory and security tables.

use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use lathe_core::{Context, Isa};
use lathe_runtime::security::Tables;
use lathe_runtime::{About, Failure, Goal, Machine, Result, invalid};

use crate::arguments::Safety;
use crate::storage::unreadable;

pub fn machine(threads: Option<u16>) -> Result<Machine> {
    let (available, wanted) = (Isa::available(), env::var("LATHE_INSTRUCTION_SET").unwrap_or_default());
    let Some(&isa) = available.iter().find(|isa| wanted.is_empty() || isa.name() == wanted) else {
        let names: Vec<_> = available.into_iter().map(Isa::name).collect();
        return Err(invalid!(
            "LATHE_INSTRUCTION_SET is '{wanted}', but this processor supports only {}",
            names.join(", ")
        ));
    };
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(1024));
    Ok(Machine { context: Context::new(threads.map_or(cores, usize::from), isa)?, memory: free_memory() })
}

/// The first number after a label in a file.
fn figure(path: impl AsRef<Path>, label: &str) -> Option<u64> {
    fs::read_to_string(path).ok()?.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

/// The machine's, or what this process leaves of a container's limit or of `ulimit -v`. Only Linux tells.
fn free_memory() -> u64 {
    let left = |limit: u64, used: &str| limit.saturating_sub(1024 * figure("/proc/self/status", used).unwrap_or(0));
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups =
        groups.lines().filter_map(|line| line.split_once(":/")).flat_map(|(_, path)| Path::new(path).ancestors());
    let limits = groups.flat_map(|group| {
        let [unified, older] = ["/sys/fs/cgroup", "/sys/fs/cgroup/memory"].map(|root| Path::new(root).join(group));
        [unified.join("memory.max"), older.join("memory.limit_in_bytes")]
            .map(|file| Some(left(figure(file, "")?, "VmRSS:")))
    });
    let available = figure("/proc/meminfo", "MemAvailable:").map(|kibibytes| 1024 * kibibytes);
    let space = figure("/proc/self/limits", "Max address space").map(|limit| left(limit, "VmSize:"));
    limits.chain([available, space]).flatten().fold(1 << 40, u64::min)
}

/// The tables that `LATHE_SECURITY_TABLE` lists, if it is set.
pub fn tables() -> Result<Option<Arc<Tables>>> {
    let Some(paths) = env::var_os("LATHE_SECURITY_TABLE").filter(|paths| !paths.is_empty()) else { return Ok(None) };
    let texts = env::split_paths(&paths).map(|path| fs::read(&path).map_err(unreadable(&path)));
    Ok(Some(Arc::new(Tables::from_json(&texts.collect::<Result<Vec<_>>>()?).about("LATHE_SECURITY_TABLE")?)))
}

pub fn goal(safety: &Safety) -> Result<Goal> {
    let failure = safety.p_fail.map(Failure::OfARun).or(safety.p_fail_per_bootstrap.map(Failure::OfEachBootstrap));
    Ok(Goal { security: safety.security, failure, allow_insecure: safety.allow_insecure, tables: tables()? })
}
