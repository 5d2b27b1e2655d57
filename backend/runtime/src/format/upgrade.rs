//! Converts the content of a version 1 file to today's format, as it is opened. No other module knows of version 1.
//!
//! It gives what compiler/upgrade.py does, less the names of the atomic patterns, which no run needs. Nothing has been
//! validated yet, so each conversion returns `None` where the content is not as it expects.

use std::collections::BTreeSet;
use std::f64::consts::{FRAC_2_PI, LN_2};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::tensor::{ElementType, Raw};
use super::{Hex, Kind, json};

pub const OLD_VERSION: u64 = 1;
/// The factor on a variance under which a Gaussian bounds one product of two Gaussians, down to 2^-544.
const HEAVIEST_TAIL: f64 = 754.1441324492205;

type Object = Map<String, Value>;

pub fn upgraded(kind: Kind, content: &str, arrays: &[Raw]) -> Option<String> {
    let mut content: Object = serde_json::from_str(content).ok()?;
    match kind {
        Kind::Program => {
            add_identity(&mut content, arrays)?;
            if is_bgv(&mut content) { steps_to_operations(&mut content, arrays) } else { add_limits(&mut content) }
        }
        Kind::Ciphertexts => upgrade_ciphertexts(&mut content),
        _ if is_bgv(&mut content) => name_the_ring(&mut content),
        _ => Some(()),
    }?;
    serde_json::to_string(&content).ok()
}

fn is_bgv(content: &mut Object) -> bool {
    content.shift_remove("scheme").is_some_and(|scheme| scheme == "bgv")
}

/// Gives a program a digest of its stored operations for an identity, since its source is gone.
fn add_identity(program: &mut Object, arrays: &[Raw]) -> Option<()> {
    let (graph, fields) = (program.get("graph")?, ["op", "name", "names", "source", "sources", "boxes", "unit"]);
    let operations = match graph["steps"].as_array().filter(|steps| !steps.is_empty()) {
        Some(steps) => json!(steps),
        None => graph["operations"].as_array()?.iter().map(|op| json!(fields.map(|field| &op[field]))).collect(),
    };
    let outputs = graph["outputs"].as_object()?.iter();
    let outputs: Object = outputs
        .map(|(name, each)| (name.clone(), json!([each["value"], each["steps"], each["port"]["low"]])))
        .collect();
    let mut nodes = graph["public"]["nodes"].as_object()?.clone();
    for node in nodes.values_mut() {
        node.as_object_mut()?.insert("source".into(), Value::Null);
    }
    let described = (operations, outputs, nodes, &graph["public"]["tables"], &graph["public"]["outputs"]);
    let digest = arrays
        .iter()
        .fold(Sha256::new_with_prefix(json::dumps(&described)), |digest, array| digest.chain_update(array.bytes()));
    program.insert("identity".into(), json!(Hex::<16>(*digest.finalize().first_chunk()?)));
    Some(())
}

/// The deviations that any of 2^28 digits passes 2^24 times more rarely than a run may fail.
fn refusal_score(log2_p_fail: f64) -> f64 {
    let bounded = 32.0 - log2_p_fail;
    // Both tails past z hold √(2/π) e^(-z²/2) over Laplace's continued fraction.
    let fraction = |z: f64| (1..100).rev().fold(z, |rest, k| z + f64::from(k) / rest);
    let score =
        (0..40).fold(7.0, |z, _| (2.0 * (LN_2 * bounded.min(1000.0) - fraction(z).ln()) + FRAC_2_PI.ln()).sqrt());
    score * (bounded + 20.0) / bounded
}

/// Derives each limit from the stored deviation. Where a tail may be heavy, it is taken to be the heaviest.
fn add_limits(program: &mut Object) -> Option<()> {
    let kinds = ["vertical_packing", "read_table", "rotate_rgsw", "tensor_product"];
    let heavy = program["graph"]["operations"].as_array()?.iter().any(|op| kinds.iter().any(|&kind| op["op"] == kind));
    let score = refusal_score(program.get("requirements")?["log2_p_fail"].as_f64()?);
    let score = if heavy { score * HEAVIEST_TAIL.sqrt() } else { score };
    let limits = program.get("output_log2_std")?.as_object()?.iter().map(|(name, log2_std)| {
        (name.clone(), json!({"whole": log2_std.as_f64().map_or(0.0, |log2_std| score * log2_std.exp2())}))
    });
    program.insert("noise_limits".into(), Value::Object(limits.collect()));
    Some(())
}

/// Turns the steps of a BGV program into operations, and lists the keys that they need.
fn steps_to_operations(program: &mut Object, arrays: &[Raw]) -> Option<()> {
    let parameters = program.shift_remove("parameters")?;
    let graph = program.get_mut("graph")?.as_object_mut()?;
    let steps: Vec<(String, Value, u64, Vec<Value>)> =
        json::loads(graph.shift_remove("steps")?.to_string().as_bytes()).ok()?;
    let labels = arrays.get(graph.shift_remove("step_labels")?.as_u64()? as usize)?;
    let labels = (labels.element == ElementType::Uint32).then(|| labels.items::<u32>())?;
    let mut blocks = Vec::new();
    for (name, port) in graph.get("inputs")?.as_object()? {
        blocks.extend((0..port["blocks"].as_array()?.len()).map(|block| (name, block)));
    }
    let has_equation = graph.get("variant").is_some_and(|variant| variant == "qe");
    let (mut operations, mut keys) = (Vec::new(), BTreeSet::new());
    for (at, (kind, sources, operand, weights)) in steps.into_iter().enumerate() {
        let mut op = match kind.as_str() {
            "input" => {
                blocks.get(operand as usize).map(|it| json!({"op": "slot_input", "name": it.0, "block": it.1}))?
            }
            "rotate" => json!({"op": "rotate_slots", "distance": operand}),
            "switch" => json!({"op": "switch_modulus", "level": operand}),
            "add_plain" | "multiply_plain" => json!({"op": kind, "plaintext": operand}),
            _ => json!({"op": kind}),
        };
        (op["sources"], op["label"]) = (sources, json!(labels.get(at)?));
        if !weights.is_empty() {
            op["weights"] = Value::Array(weights);
        }
        operations.push(op);
        keys.extend(match kind.as_str() {
            "rotate" => Some(("rotation", operand)),
            "relinearize" => Some(("relinearization", 0)),
            "multiply" if has_equation => Some(("equation", 0)),
            _ => None,
        });
    }
    graph.insert("operations".into(), Value::Array(operations));
    let mut ring = parameters.as_object()?.clone();
    ring.retain(|name, _| name != "plaintext_primes" && name != "levels");
    ring.entry("variant").or_insert(json!("standard"));
    ring.insert("evaluation".into(), json!(keys));
    program.insert("keys".into(), json!({"secrets": {}, "evaluation": [], "ring": ring}));
    program.insert("ring_parameters".into(), parameters);
    Some(())
}

/// Puts BGV's keys in a key set, under the name of their secret.
fn name_the_ring(keys: &mut Object) -> Option<()> {
    let mut ring = keys.shift_remove("specification")?;
    if let Some(values) = keys.shift_remove("values") {
        keys.insert("bits".into(), json!({"ring": values}));
    } else if *ring.get("evaluation")? == json!([["public", 0]]) {
        ring["evaluation"] = json!([]);
        keys.insert("keys".into(), json!({"ring": keys.get("keys")?.get(0)?}));
    }
    keys.insert("specification".into(), json!({"secrets": {}, "evaluation": [], "ring": ring}));
    Some(())
}

/// Names BGV's secret, and gives a whole result the limit of the worst goal and tails that its program could have.
fn upgrade_ciphertexts(bundle: &mut Object) -> Option<()> {
    for each in bundle.get_mut("encrypted")?.as_object_mut()?.values_mut() {
        let (is_whole, log2_std) = (!each["rows"].is_null(), each["log2_std"].as_f64());
        let each = each.as_object_mut()?;
        if is_bgv(each) {
            let evaluated = each.shift_remove("is_result").unwrap_or(json!(false));
            each.extend([("secret".into(), json!("ring")), ("evaluated".into(), evaluated)]);
        } else if is_whole && let Some(log2_std) = log2_std {
            let limit = refusal_score(-512.0) * HEAVIEST_TAIL.sqrt() * log2_std.exp2();
            each.insert("noise_limit".into(), json!(limit.is_finite().then_some(limit)?));
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    /// The figures are from the inverse normal distribution of Python's `statistics`.
    #[test]
    fn the_refusal_score_inverts_a_gaussian_tail() {
        assert!((super::refusal_score(-128.0) - 16.532954003009507).abs() < 1e-12);
        assert!((super::refusal_score(-512.0) - 28.337526110793004).abs() < 1e-12);
    }
}
