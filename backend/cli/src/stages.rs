//! The four stages, which exchange files.

use std::fs;
use std::path::Path;
use std::time::Instant;

use indexmap::IndexMap;
use lathe_runtime::evaluation::{ExpandedKeys, Named, Tiling};
use lathe_runtime::plain::Plain;
use lathe_runtime::{
    Case, Cases, Ciphertexts, Client, EncryptionKeys, EvaluationKeys, Goal, Machine, Program, Result, SecretKeys,
    Stored, format_bytes, invalid, require,
};
use serde_json::{Value, json};

use crate::arguments::{Decrypt, Encrypt, Evaluate, Keygen};
use crate::atomic::{Draft, clear_unfinished, publish_together};
use crate::folders::{self, Runs};
use crate::storage::{self, EVALUATION_FILE, PUBLIC_FILE, SECRET_FILE, in_folder, load, open};
use crate::{host, inputs};

/// What a stage prints, with `--json` and without.
pub struct Report {
    pub json: Value,
    pub text: String,
}

/// Warns if newer tables fail a program's keys.
fn warn_of_shortfall(path: &Path, client: &Client) -> Result<()> {
    if let Some(problem) = client.shortfall(&Goal { tables: host::tables()?, ..Goal::default() }) {
        eprintln!("warning: {} is not as secure as it was compiled to be: {problem}", path.display());
    }
    Ok(())
}

fn warn_of_saturation(client: &Client, cases: &[Case]) {
    client.saturation_warnings(cases).iter().for_each(|warning| eprintln!("warning: {warning}"));
}

fn open_client(path: &Path) -> Result<Client> {
    let client = Client::read(open(path, false)?)?;
    warn_of_shortfall(path, &client).map(|()| client)
}

fn size_of_file(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

pub fn keygen(machine: &Machine, Keygen { program, output, safety }: &Keygen) -> Result<Report> {
    let client = open_client(program)?;
    require!(!output.is_file(), "cannot write keys to {}: it is not a folder", output.display());
    clear_unfinished(output).and_then(|()| storage::refuse_keys(output))?;
    let keys = client.keygen(machine, &host::goal(safety)?)?;
    let [secret, evaluation, public] = [SECRET_FILE, EVALUATION_FILE, PUBLIC_FILE].map(|name| output.join(name));
    publish_together(output, storage::refuse_keys, || {
        let mut drafts = vec![Draft::new(&evaluation, false, |out| keys.evaluation.write(out))?];
        drafts.extend(keys.public.as_ref().map(|keys| Draft::new(&public, false, |out| keys.write(out))).transpose()?);
        drafts.push(Draft::new(&secret, true, |out| keys.secret.write(out))?);
        Ok(drafts)
    })?;
    let (expanded, stored, public_size) =
        (client.keys().expanded_bytes()?, size_of_file(&evaluation), size_of_file(&public));
    let [secret, evaluation, public] = [secret, evaluation, public].map(|path| path.display().to_string());
    let mut json = json!({"key_id": keys.secret.id(), "secret_keys": secret, "evaluation_keys": evaluation});
    let sizes = format!("{}, or {} in memory", format_bytes(stored), format_bytes(expanded));
    let mut text = format!("wrote {secret}; keep it private\nwrote {evaluation} ({sizes}); give it to the server\n");
    if keys.public.is_some() {
        text += &format!("wrote {public} ({}); give it to whoever encrypts inputs\n", format_bytes(public_size));
        json["public_keys"] = public.into();
    }
    (json["evaluation_key_bytes"], json["stored_key_bytes"]) = (expanded.into(), stored.into());
    Ok(Report { json, text })
}

/// Writes one run to a file, or `many` to a folder. The last of `stages` ends when they are written.
fn save(output: &Path, many: bool, runs: Runs, stages: &[(&str, Instant)]) -> Result<Report> {
    let bytes = if many {
        folders::save_runs(output, runs)?
    } else {
        Draft::new(output, false, |out| runs[0].write(out))?.publish(storage::check_replaceable)?;
        size_of_file(output)
    };
    let ends = stages.iter().skip(1).map(|stage| stage.1).chain([Instant::now()]);
    let seconds: Value =
        stages.iter().zip(ends).map(|(&(name, start), end)| (name, (end - start).as_secs_f64())).collect();
    let text = format!("wrote {} ({}) in {:.2?}\n", output.display(), format_bytes(bytes), stages[0].1.elapsed());
    Ok(Report { json: json!({"output": output.display().to_string(), "bytes": bytes, "seconds": seconds}), text })
}

/// Refuses an output before the work. Each of `assignments` may name a file that is read.
fn check_output<'a>(
    output: &Path,
    many: bool,
    files: impl Iterator<Item = &'a Path>,
    assignments: impl Iterator<Item = &'a String>,
) -> Result<()> {
    let values = assignments.filter_map(|text| Some(text.split_once('=')?.1));
    let named = values.flat_map(|value| [value, value.rsplit_once(':').map_or(value, |split| split.0)]).map(Path::new);
    if many { folders::check_folder(output) } else { storage::check_destination(output, files.chain(named)) }
}

pub fn encrypt(machine: &Machine, stage: &Encrypt) -> Result<Report> {
    let Encrypt { program, key_path, output, input, inputs: file, safety } = stage;
    let client = open_client(program)?;
    let (cases, start) = (inputs::read_cases(&client.case_inputs(), input, file.as_deref())?, Instant::now());
    let many = matches!(cases, Cases::Many(_));
    check_output(output, many, file.iter().map(Path::new), input.iter())?;
    // Of a folder that has both, the secret keys give smaller ciphertexts.
    let only_public = key_path.join(PUBLIC_FILE).exists() && !key_path.join(SECRET_FILE).exists();
    let keys =
        EncryptionKeys::read(open(&in_folder(key_path, if only_public { PUBLIC_FILE } else { SECRET_FILE }), true)?)?;
    let runs = client.encrypt(machine, &host::goal(safety)?, &keys, &cases)?;
    warn_of_saturation(&client, cases.as_slice());
    save(output, many, folders::names(runs.len()).zip(runs).collect(), &[("encrypt", start)])
}

/// Reads NAME=FILE or NAME=FILE:OUTPUT.
fn feed(text: &str) -> Result<(&str, Named)> {
    let (name, source) =
        text.split_once('=').ok_or_else(|| invalid!("--feed takes NAME=FILE or NAME=FILE:OUTPUT, not '{text}'"))?;
    let split = source.rsplit_once(':').filter(|_| !Path::new(source).exists());
    let (file, chosen) = split.map_or((source, None), |(file, chosen)| (file, Some(chosen.into())));
    Ok((name, Named::Encrypted(Box::new(load(Path::new(file))?), chosen)))
}

pub fn evaluate(machine: &Machine, stage: &Evaluate) -> Result<Report> {
    let Evaluate { program: path, ciphertexts, key_path, output, feed: feeds, input, compress } = stage;
    let many = ciphertexts.iter().any(|path| path.is_dir());
    check_output(output, many, ciphertexts.iter().map(|path| &**path), feeds.iter().chain(input))?;
    let (program, start) = (load::<Program>(path)?, Instant::now());
    warn_of_shortfall(path, program.client())?;
    let plain = inputs::read_assignments(&program.client().case_inputs(), input)?;
    warn_of_saturation(program.client(), std::slice::from_ref(&plain));
    let mut named: IndexMap<_, _> = plain.into_iter().map(|(name, array)| (name, Named::Plain(array))).collect();
    feeds.iter().try_for_each(|text| feed(text).and_then(|(name, value)| inputs::give(&mut named, name, value)))?;
    let (names, shares): (Vec<_>, Vec<_>) = folders::joined_runs(ciphertexts)?.into_iter().unzip();
    let stored: EvaluationKeys = load(&in_folder(key_path, EVALUATION_FILE))?;
    let admit =
        |shares| program.admit(machine, stored.id(), program.client().gather(machine, stored.id(), shares, &named)?);
    let (runs, tiling) =
        (shares.into_iter().map(admit).collect::<Result<Vec<_>>>()?, Tiling::new(machine, &program, None)?);
    let keys = ExpandedKeys::new(&machine.less(program.client().keys().stored_bytes()?), &program, &stored)?;
    drop(stored);
    let (machine, loaded) = (&machine.less(program.client().keys().expanded_bytes()?), Instant::now());
    let results = program.evaluate_runs(machine, (&keys, &tiling), &runs, *compress, &|_| ())?;
    save(output, many, names.into_iter().zip(results).collect(), &[("load", start), ("evaluate", loaded)])
}

/// One line for each output, which is never folded, so that it can be copied.
fn lines(prefix: &str, outputs: &Case) -> String {
    let shown = |name: &str| if name.contains(char::is_control) { format!("{name:?}") } else { name.into() };
    let line = |(name, array): (&String, &Plain)| {
        format!("{}{} = {}\n", shown(prefix), shown(name), lathe_runtime::format::json::dumps(&array.to_lists()))
    };
    outputs.iter().map(line).collect()
}

pub fn decrypt(machine: &Machine, Decrypt { program, ciphertexts, key_path }: &Decrypt) -> Result<Report> {
    let (client, keys) = (open_client(program)?, load::<SecretKeys>(&in_folder(key_path, SECRET_FILE))?);
    let name = ciphertexts.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let runs = if ciphertexts.is_dir() {
        folders::load_runs(ciphertexts)?
    } else {
        Runs::from([(name, load::<Ciphertexts>(ciphertexts)?)])
    };
    let (mut files, mut cases) = (Vec::new(), Vec::new());
    for (name, run) in &runs {
        cases.extend_from_slice(client.decrypt(machine, &keys, run)?.as_slice());
        files.resize(cases.len(), name);
    }
    if !ciphertexts.is_dir() && runs[0].cases().is_none() {
        return Ok(Report {
            text: lines("", &cases[0]),
            json: json!({"outputs": Cases::One(cases.remove(0)).to_json()}),
        });
    }
    let title = |at: usize| if client.batch() == 1 { format!("{}: ", files[at]) } else { format!("case {}: ", at + 1) };
    let text = cases.iter().enumerate().map(|(at, outputs)| lines(&title(at), outputs)).collect();
    Ok(Report { text, json: json!({"outputs": Cases::Many(cases).to_json(), "files": files}) })
}
