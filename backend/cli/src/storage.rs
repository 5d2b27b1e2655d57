//! Opens stored files, and decides what an output may replace.

use std::fs;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use lathe_runtime::format::{File, Kind};
use lathe_runtime::{Error, Result, Stored, invalid, require};

use crate::atomic::folder_of;

pub const SECRET_FILE: &str = "secret.key";
pub const EVALUATION_FILE: &str = "evaluation.key";
pub const PUBLIC_FILE: &str = "public.key";

/// The reason that the system gave, without its number.
pub fn reason(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().into()
}

pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| invalid!("cannot read {}: {}", path.display(), reason(&error))
}

/// Reads a file's header. A file that may hold secrets has no buffer, which would keep a copy of them.
pub fn open(path: &Path, may_be_secret: bool) -> Result<File<impl Read + use<>>> {
    let file = fs::File::open(path).map_err(unreadable(path))?;
    let length = file.metadata().map_err(unreadable(path))?.len();
    File::open(
        BufReader::with_capacity(if may_be_secret { 0 } else { 1 << 16 }, file),
        length,
        &path.display().to_string(),
    )
}

pub fn load<T: Stored>(path: &Path) -> Result<T> {
    open(path, T::KIND == Kind::SecretKeys)?.content()
}

/// The file of that name in a folder, or the path itself if it is no folder.
pub fn in_folder(path: &Path, name: &str) -> PathBuf {
    if path.is_dir() { path.join(name) } else { path.into() }
}

/// Refuses to let ciphertexts replace anything but ciphertexts. An empty file, as `mktemp` makes, holds nothing.
pub fn check_replaceable(path: &Path) -> Result<()> {
    let (Ok(found), name) = (fs::metadata(path), path.display()) else { return Ok(()) };
    require!(
        found.is_file(),
        "cannot write {name}: it is {}",
        if found.is_dir() { "a folder" } else { "not a regular file" }
    );
    let advice = "delete it or choose another place";
    match open(path, true).map(|file| file.kind()) {
        _ if found.len() == 0 => Ok(()),
        Ok(Kind::Ciphertexts) => Ok(()),
        Ok(kind @ (Kind::Program | Kind::Client)) => {
            Err(invalid!("cannot write {name}: it holds {kind}, not ciphertexts; {advice}"))
        }
        Ok(kind) => Err(invalid!("{name} holds {kind}, which Lathe never overwrites; {advice}")),
        Err(error) => {
            Err(invalid!("cannot write {name}: it holds something other than ciphertexts, since {error}; {advice}"))
        }
    }
}

/// Refuses, before the work, a place that cannot be written, that holds another kind of file, or that is read.
pub fn check_destination<'a>(output: &Path, sources: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let (name, folder) = (output.display(), folder_of(output));
    require!(folder.is_dir(), "cannot write {name}: {} is not a folder that can be written to", folder.display());
    let is_read = |source: &Path| {
        fs::canonicalize(source).is_ok_and(|source| fs::canonicalize(output).is_ok_and(|it| it == source))
    };
    require!(
        !sources.into_iter().any(is_read),
        "cannot write {name}: this command reads it, and would overwrite its own input"
    );
    check_replaceable(output)
}

/// Refuses a folder that has keys.
pub fn refuse_keys(folder: &Path) -> Result<()> {
    for path in [SECRET_FILE, EVALUATION_FILE, PUBLIC_FILE].map(|name| folder.join(name)) {
        let advice = "delete it or choose another folder";
        require!(
            path.symlink_metadata().is_err(),
            "{} exists, and Lathe never overwrites keys; {advice}",
            path.display()
        );
    }
    Ok(())
}
