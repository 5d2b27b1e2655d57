//! Separate runs pass through the stages as a folder, with a file of ciphertexts for each.
//!
//! Each file states its place among them, so that a folder is whole or is refused.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use lathe_runtime::ciphertexts::BatchPlace;
use lathe_runtime::format::Hex;
use lathe_runtime::{Ciphertexts, Result, Stored, invalid, require};

use crate::atomic::{Draft, clear_unfinished, folder_of, publish_together};
use crate::storage::load;

/// By the name of their file, in their order.
pub type Runs<T = Ciphertexts> = IndexMap<String, T>;

/// Names so many files, so that they sort as the runs do.
pub fn names(count: usize) -> impl Iterator<Item = String> {
    (1..=count).map(move |number| format!("{number:0width$}.ct", width = count.to_string().len()))
}

fn files_in(folder: &Path) -> Vec<String> {
    let entries =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|it| it.file_name().into_string().ok());
    let mut names: Vec<_> = entries.filter(|name| name.ends_with(".ct") && !name.starts_with('.')).collect();
    names.sort();
    names
}

pub fn load_runs(folder: &Path) -> Result<Runs> {
    let mut runs = files_in(folder)
        .into_iter()
        .map(|name| load(&folder.join(&name)).map(|it| (name, it)))
        .collect::<Result<Runs>>()?;
    require!(!runs.is_empty(), "{} is a folder with no .ct file in it", folder.display());
    if let Some(problem) = problem(&runs) {
        return Err(invalid!(
            "{} is not one complete folder of runs: {problem}. Write it again, or give a single file from it",
            folder.display()
        ));
    }
    runs.sort_by_key(|_, run| run.batch.as_ref().map(|place| place.number));
    Ok(runs)
}

fn problem(runs: &Runs) -> Option<String> {
    let places = || runs.iter().filter_map(|(name, run)| Some((name, run.batch.as_ref()?)));
    let Some((first, batch)) = places().next() else { return numbering_problem(runs) };
    let (mut holders, written) = (HashMap::new(), places().map(|(_, place)| &place.name).collect::<HashSet<_>>());
    for (name, run) in runs {
        let Some(place) = run.batch.as_ref().filter(|place| place.id == batch.id) else {
            return Some(format!("{first} and {name} were not written together"));
        };
        if let Some(other) = holders.insert(place.number, name) {
            return Some(format!("{other} and {name} both hold case {}", place.number));
        }
        if *name != place.name && written.contains(name) {
            return Some(format!("{name} holds the case that was written as {}", place.name));
        }
    }
    let missing = (1..=batch.count).find(|number| !holders.contains_key(number))?;
    Some(format!("it has {} of {} cases, and case {missing} is missing", runs.len(), batch.count))
}

/// Files that state no place were saved one by one. If they are named as a batch's are, a gap still shows.
fn numbering_problem(runs: &Runs) -> Option<String> {
    let first = runs.keys().next()?;
    let width = Some(first.len() - ".ct".len()).filter(|&width| width == 1 || first.starts_with('0'))?;
    let number = |name: &String| name.strip_suffix(".ct").filter(|stem| stem.len() == width)?.parse::<u64>().ok();
    let numbers: HashSet<_> = runs.keys().map(number).collect::<Option<_>>()?;
    let missing = (1..*numbers.iter().max()?).find(|number| !numbers.contains(number))?;
    Some(format!("its files are numbered, and {missing:0width$}.ct is missing"))
}

/// What each path gives to each run. Folders must hold the same runs, and a file belongs to them all.
pub fn joined_runs(paths: &[PathBuf]) -> Result<Runs<Vec<Ciphertexts>>> {
    let (folders, files): (Vec<_>, Vec<_>) = paths.iter().partition(|path| path.is_dir());
    let mut joined = Runs::from_iter(folders.is_empty().then(|| (String::new(), Vec::new())));
    for (number, folder) in folders.iter().enumerate() {
        let runs = load_runs(folder)?;
        let odd =
            runs.keys().chain(joined.keys()).filter(|&name| runs.contains_key(name) != joined.contains_key(name)).min();
        if let Some(odd) = odd.filter(|_| number > 0) {
            return Err(invalid!(
                "{} and {} hold different cases: only one of them has {odd}",
                folders[0].display(),
                folder.display()
            ));
        }
        runs.into_iter().for_each(|(name, run)| joined.entry(name).or_default().push(run));
    }
    for file in files {
        let shared: Ciphertexts = load(file)?;
        joined.values_mut().for_each(|shares| shares.push(shared.clone()));
    }
    Ok(joined)
}

/// Refuses a folder where files of an earlier batch would be taken for runs of this one.
pub fn check_folder(folder: &Path) -> Result<()> {
    require!(!folder.is_file(), "cannot write several cases to {}: it is a file, and not a folder", folder.display());
    require!(
        folder_of(folder).is_dir(),
        "cannot write {}: {} is not a folder",
        folder.display(),
        folder_of(folder).display()
    );
    clear_unfinished(folder).and_then(|()| refuse_runs(folder))
}

fn refuse_runs(folder: &Path) -> Result<()> {
    require!(
        files_in(folder).is_empty(),
        "cannot write several cases to {}: it already holds .ct files; give a new or empty folder",
        folder.display()
    );
    Ok(())
}

/// Writes them as a new batch, and returns their bytes.
pub fn save_runs(folder: &Path, runs: Runs) -> Result<u64> {
    let (id, count) = (Hex::random()?, runs.len() as u64);
    let draft = |(number, (name, mut run)): (u64, (String, Ciphertexts))| {
        let path = folder.join(&name);
        run.batch = Some(BatchPlace { id, name, number, count });
        Draft::new(&path, false, |out| run.write(out))
    };
    publish_together(folder, refuse_runs, || (1..).zip(runs).map(draft).collect())?;
    Ok(files_in(folder).iter().filter_map(|name| fs::metadata(folder.join(name)).ok()).map(|file| file.len()).sum())
}
