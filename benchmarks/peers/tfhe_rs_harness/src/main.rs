//! Runs parameter sets in the tfhe crate. Reads one JSON request from standard input, and prints one JSON reply.

mod graph;
mod kernels;
mod lookups;
mod noise;
mod sets;
mod timing;

use serde_json::{from_value, json, Value};
use tfhe::shortint::parameters::{AtomicPatternParameters, ClassicPBSParameters, KeySwitch32PBSParameters};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome<()> {
    let request: Value = serde_json::from_reader(std::io::stdin())?;
    let field = |name: &str| request[name].clone();
    let set = |index: usize| sets::all()[index];
    let reply = match request["command"].as_str() {
        Some("verify") => {
            let constant = set(from_value(field("set"))?);
            let (client, server) = tfhe::shortint::gen_keys(constant);
            let noise =
                noise::measure(&client, &server, from_value(field("rotations"))?, from_value(field("samples"))?);
            let (lookups, wrong) = lookups::count_wrong(&client, &server);
            json!({
                "same_as_json": deserialize(field("json"))? == constant,
                "lookups": lookups,
                "wrong": wrong,
                "bootstrap_variance": noise.bootstrap,
                "rounding_variance": noise.rounding,
            })
        }
        Some("graph") => graph::run(sets::all(), &request)?,
        Some("race") => {
            let indices: Vec<usize> = from_value(field("sets"))?;
            json!(timing::interleave(indices.into_iter().map(set).map(lookups::task), from_value(field("rounds"))?))
        }
        Some("kernels") => {
            let rotations: Vec<[usize; 4]> = from_value(field("rotations"))?;
            let switches: Vec<[usize; 4]> = from_value(field("switches"))?;
            let tasks = rotations.into_iter().map(kernels::rotation).chain(switches.into_iter().map(kernels::switch));
            let additions = kernels::additions(from_value(field("additions"))?);
            json!(timing::interleave(tasks.chain([additions]), from_value(field("rounds"))?))
        }
        _ => return Err("the command is verify, graph, race or kernels".into()),
    };
    println!("{reply}");
    Ok(())
}

fn deserialize(set: Value) -> Outcome<AtomicPatternParameters> {
    Ok(match set.get("encryption_key_choice") {
        Some(_) => from_value::<ClassicPBSParameters>(set)?.into(),
        None => from_value::<KeySwitch32PBSParameters>(set)?.into(),
    })
}
