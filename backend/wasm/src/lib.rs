//! The runtime's client stages, for JavaScript. client/client.js wraps them in the package's interface.
//!
//! Files cross as bytes, and plain values as JSON text. Nothing is kept between calls, so JavaScript frees nothing.

use js_sys::{Array, Uint8Array};
use lathe_runtime::plain::{Declared, Scaling};
use lathe_runtime::{Client, Error, Failure, Goal, Machine, Stored, files};
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;
use zeroize::Zeroizing;

/// A module has at most 4 GiB, and what a stage makes is copied once more into its file.
const MEMORY: u64 = 1_500_000_000;

#[wasm_bindgen]
extern "C" {
    /// A goal, with its probabilities as logarithms.
    pub type Asked;
    #[wasm_bindgen(method, getter)]
    fn security(this: &Asked) -> Option<f64>;
    #[wasm_bindgen(method, getter, js_name = log2PFail)]
    fn of_a_run(this: &Asked) -> Option<f64>;
    #[wasm_bindgen(method, getter, js_name = log2PFailPerBootstrap)]
    fn of_each_bootstrap(this: &Asked) -> Option<f64>;
    #[wasm_bindgen(method, getter, js_name = allowInsecure)]
    fn allow_insecure(this: &Asked) -> bool;
}

impl From<&Asked> for Goal {
    fn from(asked: &Asked) -> Self {
        let failure = asked.of_a_run().map(Failure::OfARun).or(asked.of_each_bootstrap().map(Failure::OfEachBootstrap));
        Self { security: asked.security(), failure, allow_insecure: asked.allow_insecure(), ..Self::default() }
    }
}

/// Runs a stage. What it throws has the kind of the error as its name.
fn run<T>(stage: impl FnOnce(&Machine) -> lathe_runtime::Result<T>) -> Result<T, js_sys::Error> {
    Machine::without_threads(MEMORY).and_then(|machine| stage(&machine)).map_err(|error| {
        let thrown = js_sys::Error::new(&error.to_string());
        thrown.set_name(match error {
            Error::Invalid(_) => "invalid",
            Error::Unsafe(_) => "unsafe",
            _ => "system",
        });
        thrown
    })
}

fn port(declared: &Declared, scaling: Option<&Scaling>) -> Value {
    let Declared { low, high, shape, secret, .. } = declared;
    let mut port = json!({"low": low, "high": high, "shape": shape, "secret": secret});
    if let Some(Value::Object(fields)) = scaling.map(|it| it.describe(declared)) {
        fields.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(name, value)| port[name] = value);
    }
    port
}

/// Validates a client file or a program, and returns its name and the ports of one case, as JSON.
#[wasm_bindgen]
pub fn describe(program: &[u8]) -> Result<String, js_sys::Error> {
    let client = run(|_| Client::from_bytes(program))?;
    let inputs: Value =
        client.case_inputs().iter().map(|(name, it)| (name, port(it, client.input_scaling(name)))).collect();
    let outputs: Value =
        client.case_outputs().iter().map(|(name, it)| (name, port(it, client.output_scaling(name)))).collect();
    Ok(json!({"name": client.name(), "batch": client.batch(), "inputs": inputs, "outputs": outputs}).to_string())
}

/// Returns the files of a new key set: the secret keys, the evaluation keys, and any public keys.
#[wasm_bindgen]
pub fn keygen(program: &[u8], goal: &Asked) -> Result<Array, js_sys::Error> {
    let keys = run(|machine| files::keygen(machine, &goal.into(), program))?;
    Ok([&keys.secret, &keys.evaluation].into_iter().chain(&keys.public).map(|it| Uint8Array::from(&it[..])).collect())
}

/// Returns a file of ciphertexts for each run.
#[wasm_bindgen]
pub fn encrypt(program: &[u8], goal: &Asked, key: Vec<u8>, inputs: String) -> Result<Array, js_sys::Error> {
    let (key, inputs) = (Zeroizing::new(key), Zeroizing::new(inputs));
    let runs = run(|machine| files::encrypt(machine, &goal.into(), program, &key, &inputs))?;
    Ok(runs.iter().map(|it| Uint8Array::from(&it[..])).collect())
}

/// Returns a warning for each of a model's inputs that saturates.
#[wasm_bindgen]
pub fn saturation(program: &[u8], inputs: String) -> Result<Vec<String>, js_sys::Error> {
    let inputs = Zeroizing::new(inputs);
    run(|_| files::saturation_warnings(program, &inputs))
}

/// Returns the outputs of one run, as JSON.
#[wasm_bindgen]
pub fn decrypt(program: &[u8], key: Vec<u8>, results: &[u8]) -> Result<String, js_sys::Error> {
    let key = Zeroizing::new(key);
    run(|machine| files::decrypt(machine, program, &key, results))
}
