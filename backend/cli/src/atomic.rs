//! Writes files so that a failure, a kill or another writer leaves either what was there or all of what is new.
//!
//! A file is first a hidden *draft*. It is *published* under its name while its folder is locked. `lathe` takes the
//! same lock and keeps the same journal, so each clears what the other left.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lathe_runtime::format::Hex;
use lathe_runtime::{Error, Result, invalid};

use crate::storage::reason;

/// Identifies the files that `publish_together` has published so far.
const JOURNAL: &str = ".lathe-unfinished";

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| invalid!("cannot write {}: {}", path.display(), reason(&error))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that is on the disk, and has not got its name. It is removed if it is dropped so.
pub struct Draft {
    path: PathBuf,
    hidden: PathBuf,
}

impl Draft {
    /// It has the permissions of the file at `path`, unless it is `private` to its owner.
    pub fn new(path: &Path, private: bool, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let hidden = path.with_file_name(format!("{}{}.draft", draft_prefix(&path), Hex::random()?));
        let (earlier, draft, mut options) = (fs::metadata(&path).ok(), Self { path, hidden }, OpenOptions::new());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if private || earlier.is_some() { 0o600 } else { 0o666 });
        let written = options.write(true).create_new(true).open(&draft.hidden).and_then(|mut file| {
            if let Some(earlier) = earlier.filter(|_| !private) {
                #[cfg(unix)]
                let _ = std::os::unix::fs::fchown(&file, None, Some(std::os::unix::fs::MetadataExt::gid(&earlier)));
                file.set_permissions(earlier.permissions())?;
            }
            write(&mut file).and_then(|()| file.sync_all())
        });
        written.map_err(unwritable(&draft.path))?;
        Ok(draft)
    }

    /// Gives it its name, unless `check` refuses what is there.
    pub fn publish(self, check: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        locked(folder_of(&self.path), || {
            check(&self.path)?;
            fs::rename(&self.hidden, &self.path).map_err(unwritable(&self.path))
        })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.hidden);
    }
}

fn draft_prefix(path: &Path) -> String {
    format!(".{:.50}.", path.file_name().unwrap_or_default().to_string_lossy())
}

/// Makes a folder if there is none, and publishes new files in it, unless `check` refuses it. If the last is not
/// reached, the others are removed: at once, or after a kill by whoever writes such files there next.
pub fn publish_together(
    folder: &Path,
    check: impl FnOnce(&Path) -> Result<()>,
    drafts: impl FnOnce() -> Result<Vec<Draft>>,
) -> Result<()> {
    fs::create_dir_all(folder).map_err(unwritable(folder))?;
    locked(folder, || {
        roll_back(folder).map_err(unwritable(folder))?;
        check(folder)?;
        let drafts = drafts()?;
        let published = File::create_new(folder.join(JOURNAL)).and_then(|mut journal| {
            drafts.iter().enumerate().try_for_each(|(at, draft)| {
                writeln!(journal, "{}", identity(&fs::metadata(&draft.hidden)?, at + 1 == drafts.len()))?;
                fs::rename(&draft.hidden, &draft.path)
            })
        });
        published.and(roll_back(folder)).map_err(unwritable(folder))?;
        // A draft that a killed writer left may hold a secret.
        let prefixes: Vec<_> = drafts.last().iter().map(|draft| draft_prefix(&draft.path)).collect();
        let is_stale = |name: &str| name.ends_with(".draft") && prefixes.iter().any(|prefix| name.starts_with(prefix));
        let entries = fs::read_dir(folder).map_err(unwritable(folder))?.flatten();
        entries
            .filter(|entry| is_stale(&entry.file_name().to_string_lossy()))
            .for_each(|entry| drop(fs::remove_file(entry.path())));
        Ok(())
    })
}

/// Removes what a killed `publish_together` left.
pub fn clear_unfinished(folder: &Path) -> Result<()> {
    if folder.join(JOURNAL).exists() {
        locked(folder, || roll_back(folder).map_err(unwritable(folder)))
    } else {
        Ok(())
    }
}

fn identity(file: &Metadata, last: bool) -> String {
    #[cfg(unix)]
    let number = std::os::unix::fs::MetadataExt::ino(file);
    #[cfg(not(unix))]
    let number = 0;
    let time =
        file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default();
    format!("{number}:{}:{}:{}", file.len(), time.as_nanos(), if last { "last" } else { "more" })
}

fn roll_back(folder: &Path) -> io::Result<()> {
    let Ok(journal) = fs::read_to_string(folder.join(JOURNAL)) else { return Ok(()) };
    let listed: std::collections::HashSet<_> = journal.lines().collect();
    let entries: Vec<_> =
        fs::read_dir(folder)?.flatten().filter(|it| !it.file_name().to_string_lossy().starts_with('.')).collect();
    let is_listed =
        |entry: &fs::DirEntry, last| entry.metadata().is_ok_and(|file| listed.contains(&*identity(&file, last)));
    if !entries.iter().any(|entry| is_listed(entry, true)) {
        entries.iter().filter(|entry| is_listed(entry, false)).try_for_each(|entry| fs::remove_file(entry.path()))?;
    }
    fs::remove_file(folder.join(JOURNAL))
}

/// Keeps other writers out of a folder, and then syncs it. Windows and some network file systems can do neither.
fn locked(folder: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let handle = File::open(folder).inspect(|handle| drop(handle.lock()));
    work()?;
    match handle.map(|handle| handle.sync_all()) {
        Ok(Err(error)) if !matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Err(unwritable(folder)(error))
        }
        _ => Ok(()),
    }
}
