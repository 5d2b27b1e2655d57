//! Reads the plain inputs that `--input` and `--inputs` give.

use std::io::Read;
use std::path::Path;

use indexmap::IndexMap;
use lathe_runtime::plain::{Declared, Plain};
use lathe_runtime::{About, Case, Cases, Result, invalid, require};
use serde_json::Value;

use crate::npy;
use crate::storage::unreadable;

const LARGEST_FILE: u64 = 1 << 28;

type Declarations = IndexMap<String, Declared>;

/// The cases in a file, each completed by the assignments.
pub fn read_cases(declared: &Declarations, assignments: &[String], file: Option<&str>) -> Result<Cases> {
    let shared = read_assignments(declared, assignments)?;
    let Some(file) = file else { return Ok(Cases::One(shared)) };
    let wanted: Vec<_> = declared.iter().filter(|(name, _)| !shared.contains_key(*name)).collect();
    let completed = |mut values: Case| {
        shared.iter().try_for_each(|(name, it)| give(&mut values, name, it.clone())).map(|()| values)
    };
    match read_file(file, &wanted)? {
        Cases::One(values) => completed(values).map(Cases::One),
        Cases::Many(cases) => cases.into_iter().map(completed).collect::<Result<_>>().map(Cases::Many),
    }
}

pub fn give<T>(values: &mut IndexMap<String, T>, name: &str, value: T) -> Result<()> {
    require!(values.insert(name.into(), value).is_none(), "'{name}' is given twice");
    Ok(())
}

/// Reads each NAME=VALUE, where the value is a number, a JSON list, or a file that holds it.
pub fn read_assignments(declared: &Declarations, assignments: &[String]) -> Result<Case> {
    let mut values = Case::new();
    for text in assignments {
        // A name may itself hold the sign.
        let splits = || text.match_indices('=').map(|(at, _)| (text[..at].trim(), text[at + 1..].trim()));
        let found = splits().rfind(|(name, _)| declared.contains_key(*name)).or_else(|| splits().next());
        let (name, value) = found.ok_or_else(|| invalid!("--input takes NAME=VALUE, not '{text}'"))?;
        give(&mut values, name, read_value(declared, name, value)?)?;
    }
    Ok(values)
}

fn read_value(declared: &Declarations, name: &str, value: &str) -> Result<Plain> {
    if value.starts_with('[') {
        return bare_value(value.as_bytes()).about(format_args!("input {name}"));
    }
    if let Ok(number) = Value::from(value).try_into() {
        return Ok(number);
    }
    let Some(input) = declared.get_key_value(name).filter(|_| value == "-" || Path::new(value).exists()) else {
        return Err(invalid!("input {name} must be a number, a JSON list like [1,2,3] or a file, not '{value:.60}'"));
    };
    let one = if let Cases::One(mut values) = read_file(value, &[input])? { values.shift_remove(name) } else { None };
    one.ok_or_else(|| invalid!("{value} must hold one value of {name}; several cases go in --inputs"))
}

fn bare_value(text: &[u8]) -> Result<Plain> {
    serde_json::from_slice::<Value>(text).map_err(|error| invalid!("it is not valid JSON: {error}"))?.try_into()
}

fn read_file(file: &str, wanted: &[(&String, &Declared)]) -> Result<Cases> {
    let (mut content, path) = (Vec::new(), Path::new(file));
    let source: Box<dyn Read> = if file == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(unreadable(path))?)
    };
    source.take(LARGEST_FILE + 1).read_to_end(&mut content).map_err(unreadable(path))?;
    parse(&content, wanted).about(if file == "-" { "standard input" } else { file })
}

fn parse(content: &[u8], wanted: &[(&String, &Declared)]) -> Result<Cases> {
    require!(content.len() as u64 <= LARGEST_FILE, "it is over the limit of {} MiB", LARGEST_FILE >> 20);
    let is_npy = content.starts_with(npy::MAGIC);
    let text = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).trim_ascii();
    let is_json = matches!(text.first(), Some(b'{' | b'[')) || bare_value(text).is_ok();
    require!(is_npy || is_json, "it is neither JSON nor .npy; to read CSV, use `lathe encrypt`");
    if text.strip_prefix(b"[").unwrap_or(text).trim_ascii().starts_with(b"{") {
        return Cases::from_json(text);
    }
    let array = if is_npy { npy::read(content)? } else { bare_value(text)? };
    let [(name, declared)] = *wanted else {
        return Err(invalid!(
            "it does not say which input it holds, and {} inputs still need a value; give it as --input NAME=FILE",
            wanted.len()
        ));
    };
    let case = |array: Plain| Case::from([(name.clone(), array)]);
    // With one more leading axis than its input has, a .npy file is many cases.
    match array.shape() {
        [count, shape @ ..] if is_npy && *count > 0 && *shape == declared.shape => {
            Ok(Cases::Many((0..*count).map(|at| case(array.row(at))).collect()))
        }
        _ => Ok(Cases::One(case(array))),
    }
}
