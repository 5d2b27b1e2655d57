//! The stored samples of every format version, which are in tests/formats. Their keys are toys.

use std::fs;
use std::path::{Path, PathBuf};

use lathe_runtime::{Ciphertexts, Error, EvaluationKeys, Goal, Machine, Program, Stored, files};

const VERSIONS: [&str; 2] = ["version-1", "version-2"];

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats")
}

fn samples() -> Vec<PathBuf> {
    let folders = VERSIONS.iter().flat_map(|version| fs::read_dir(formats().join(version)).unwrap());
    folders.map(|entry| entry.unwrap().path()).collect()
}

/// The outputs, and the inputs that gave them.
fn known(program: &Program) -> (&'static str, String) {
    let values = [("x", "[3, -2]"), ("y", "2"), ("p", "-1"), ("enable", "[1, 1, 0, 1]"), ("invert", "0")];
    let newer = [("w", "[5, 190]"), ("z", "[1, 3]"), ("key", "777777"), ("r", "0.75"), ("X", "[2.5, -1.25]")];
    let given = values.iter().chain(&newer).filter(|(name, _)| program.client().inputs().contains_key(*name));
    let members: Vec<_> = given.map(|(name, value)| format!("\"{name}\": {value}")).collect();
    let outputs = match program.client().name() {
        "again" => r#"{"x":[3,-1],"y":1}"#,
        "bits" => r#"{"out0":[5,0],"out1":[2,2]}"#,
        "counter" => r#"{"count":[0,1,2,2]}"#,
        "residues" => r#"{"out":-17}"#,
        "blocks" => r#"{"product":2,"scaled":[-4,1],"tables":-5,"odd":0}"#,
        "packed" => r#"{"product":[-52,-6],"total":0}"#,
        "single" => r#"{"out0":[1,-1],"out1":3,"out2":1}"#,
        "table" => r#"{"out0":3,"out1":-1}"#,
        "crossing" => r#"{"total":1,"sign":1}"#,
        "cycle" => r#"{"y":1}"#,
        "deep" => r#"{"w":[189,35]}"#,
        "forest" => r#"{"out":7}"#,
        "model" => r#"{"label":"first"}"#,
        "real" => r#"{"out":0.625}"#, // The nearest step of its scaling to tanh(0.75).
        "rows" => r#"{"sums":[-1,-2],"last":6}"#,
        "shares" => r#"{"out":4}"#,
        "sparse" => r#"{"out":2}"#,
        "uneven" => r#"{"scaled":[2,6]}"#,
        other => panic!("the outputs of the sample {other} are not listed"),
    };
    (outputs, format!("{{{}}}", members.join(", ")))
}

#[test]
fn a_client_without_threads_serves_every_sample() {
    let (machine, goal) =
        (Machine::without_threads(1 << 30).unwrap(), Goal { allow_insecure: true, ..Goal::default() });
    for folder in samples() {
        let [program, secret, results] =
            ["program", "secret.key", "results"].map(|it| fs::read(folder.join(it)).unwrap());
        let (outputs, inputs) = known(&Program::from_bytes(&program).unwrap());
        let program = fs::read(folder.join("client")).unwrap_or(program); // Version 1 has no client files.
        assert_eq!(files::decrypt(&machine, &program, &secret, &results).unwrap(), outputs, "{folder:?}");

        assert!(matches!(files::keygen(&machine, &Goal::default(), &program), Err(Error::Unsafe(_))));
        assert!(matches!(
            files::encrypt(&machine, &Goal::default(), &program, &secret, &inputs),
            Err(Error::Unsafe(_))
        ));
        let keys = files::keygen(&machine, &goal, &program).unwrap();
        let runs =
            files::encrypt(&machine, &goal, &program, keys.public.as_ref().unwrap_or(&keys.secret), &inputs).unwrap();
        let (keys, inputs) =
            (EvaluationKeys::from_bytes(&keys.evaluation).unwrap(), Ciphertexts::from_bytes(&runs[0]).unwrap());
        assert_eq!(keys.id(), inputs.key_id());
    }
}

#[test]
#[cfg(feature = "evaluation")]
fn every_sample_evaluates_whole_and_compressed() {
    let machine = Machine::new(2, 1 << 30).unwrap();
    for (folder, compress) in samples().iter().flat_map(|folder| [(folder, false), (folder, true)]) {
        let [stored, secret, keys, inputs] =
            ["program", "secret.key", "evaluation.key", "inputs"].map(|it| fs::read(folder.join(it)).unwrap());
        let (program, keys) = (Program::from_bytes(&stored).unwrap(), EvaluationKeys::from_bytes(&keys).unwrap());
        let inputs = vec![Ciphertexts::from_bytes(&inputs).unwrap(); 3];
        let refused = program.evaluate(&machine.less(machine.memory - 100), &keys, inputs.clone(), compress);
        assert!(refused.is_err_and(|error| error.to_string().contains("of memory")));
        for results in program.evaluate(&machine, &keys, inputs, compress).unwrap() {
            assert_eq!(
                files::decrypt(&machine, &stored, &secret, &results.to_bytes()).unwrap(),
                known(&program).0,
                "{folder:?}"
            );
        }
    }
}

#[test]
fn every_cut_and_every_changed_byte_of_a_file_is_refused() {
    for sample in ["version-1/pbs-ks/results", "version-2/reals/results"] {
        let bytes = fs::read(formats().join(sample)).unwrap();
        assert!(Ciphertexts::from_bytes(&bytes).is_ok());
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 0x40;
            assert!(Ciphertexts::from_bytes(&bytes[..at]).is_err() && Ciphertexts::from_bytes(&changed).is_err());
        }
    }
}
