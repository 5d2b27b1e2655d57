//! Which ciphertexts a program takes as inputs: those whose noise its failure probability counts.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::ciphertexts::{Block, Ciphertext};
use crate::client::{NEEDS_PUBLIC_KEY, assumptions};
use crate::error::listed;
use crate::plain::{Integer, checked_inputs};
use crate::program::{State, glwe_words};
use crate::{Ciphertexts, KeyId, Machine, Program, Result, invalid, require};

/// The inputs of one run, which a program has admitted, with the public values that follow from them.
pub struct Run {
    pub(super) inputs: Ciphertexts,
    /// Those of each case in turn.
    public: Vec<Integer>,
    each_case: usize,
    /// That of each stage of a mixed program.
    pub(super) stages: Vec<Run>,
}

impl Run {
    /// The secret inputs. A result among them has whole rows.
    pub fn inputs(&self) -> &IndexMap<String, Ciphertext> {
        &self.inputs.encrypted
    }

    /// One of the public values of a case.
    pub fn public(&self, case: u64, index: u64) -> &Integer {
        &self.public[case as usize * self.each_case + index as usize]
    }
}

impl Program {
    /// Checks that the inputs are all there, under those keys, and fit the program and its assumptions.
    pub fn admit(&self, machine: &Machine, key_id: KeyId, mut inputs: Ciphertexts) -> Result<Run> {
        let (client, graph) = (self.client(), self.graph());
        let held = inputs.held(client, key_id)?;
        // What to do about results that were fed back is said before their names and layouts are compared.
        for (name, each) in held {
            let reusing = match graph.reuse {
                Some(_) if each.port.in_slots() => {
                    ", or compile the function that made it together with one whose input it fits"
                }
                _ => ", or compile this function together with the one that made it, with --reusable",
            };
            let fits = !each.is_result() || graph.reuse.is_some() && each.reusable_noise.is_some();
            require!(
                fits,
                "{name} is a result, with more noise than this program admits; decrypt it and encrypt it again{reusing}"
            );
        }
        let missing: Vec<_> = client.ports().inputs.keys().filter(|name| !held.contains_key(*name)).collect();
        let advice = match graph.reuse {
            Some(_) => "a result goes to the input of its own name, and any other is given by name",
            None => "give the ciphertexts of every party together",
        };
        require!(
            missing.is_empty() || !client.ports().takes_inputs_apart(),
            "no ciphertext for input {}; {advice}",
            listed(missing)
        );
        let ports: Vec<_> =
            client.ports().inputs.iter().map(|(name, port)| (name, port, client.ports().input_secrets[name])).collect();
        inputs.require_fit(client, &ports, "input")?;
        inputs.public = checked_inputs(machine, &graph.public.inputs, &inputs.public, false)?;
        self.require_as_checked(machine, &inputs)?;
        if !self.stages().is_empty() {
            let stages = self.admit_to_stages(machine, &inputs)?;
            return Ok(Run { inputs, public: Vec::new(), each_case: 0, stages });
        }
        inputs.encrypted.iter_mut().try_for_each(|(name, each)| self.admit_one(machine, name, each))?;
        if graph.reuse.is_none() {
            require_independent(&inputs)?;
        }
        let public = self.public_values(machine, &inputs)?;
        Ok(Run { inputs, each_case: public.len() / graph.cases as usize, public, stages: Vec::new() })
    }

    /// Checks the assumptions about public inputs, and refuses inputs of which one was replaced after an assumption
    /// had been checked on them all.
    fn require_as_checked(&self, machine: &Machine, inputs: &Ciphertexts) -> Result<()> {
        let Some(graph) = &self.client().assumptions else { return Ok(()) };
        graph.check_assumptions(machine, &inputs.public)?;
        let is_bound = |name: &&String| inputs.encrypted.values().any(|each| each.checked_with.contains_key(*name));
        let digests =
            graph.inputs.keys().filter(is_bound).filter_map(|name| Some((&**name, assumptions::digest(inputs, name)?)));
        let digests: HashMap<_, _> = digests.collect();
        for (assumption, names) in graph.inputs_of_assumptions() {
            for (name, checked) in
                names.iter().filter_map(|&name| Some((name, &inputs.encrypted.get(name)?.checked_with)))
            {
                if names.iter().all(|&name| checked.contains_key(name))
                    && let Some(other) =
                        names.iter().find(|&&name| digests.get(name).is_some_and(|it| *it != checked[name]))
                {
                    let advice = format!("Encrypt {} together, with the values of this run.", listed(&names));
                    let error = invalid!(
                        "this assumption was checked with another {other} when {name} was encrypted\n{advice}"
                    );
                    return Err(graph.located(assumption, error));
                }
            }
        }
        Ok(())
    }

    /// Checks what an input's port does not say, since that depends on the parameters.
    fn admit_one(&self, machine: &Machine, name: &str, each: &mut Ciphertext) -> Result<()> {
        let client = self.client();
        if let Some(p) = client.ring_parameters().filter(|_| each.is_result()) {
            let state = State { level: p.refresh.as_ref().map_or(0, |plan| plan.top()), ..State::default() };
            let is_refreshed = |block: &Block| {
                let has_factor = matches!(block, Block::Whole { factor, .. } if *factor == p.factor(state));
                has_factor && block.limbs(p) == Some(p.levels[state.level])
            };
            require!(
                each.blocks.iter().all(is_refreshed),
                "input {name} is the result of a program with a different modulus chain"
            );
            return Ok(());
        }
        let is_public =
            each.coefficients.is_some() || each.blocks.iter().any(|block| matches!(block, Block::Whole { .. }));
        require!(!is_public || self.graph().public_key, "input {name} is under the public key, and {NEEDS_PUBLIC_KEY}");
        if let Some(p) = client.ring_parameters() {
            let is_scaled =
                |block: &Block| matches!(block, Block::Whole { factor, .. } if factor.iter().any(|&it| it != 1));
            let is_fresh = each.blocks.iter().all(|block| block.limbs(p) == Some(p.primes.len()) && !is_scaled(block));
            require!(is_fresh, "the ciphertext of {name} was not made with these keys");
            return Ok(());
        }
        let (secret, words) = (&client.keys().secrets[&each.secret], client.sent_words(name));
        require!(each.port.rows() < 1 << 31, "input {name} has too many digits");
        require!(
            each.gadget == client.gadget(name),
            "the ciphertext of input {name} was made for another program: its GGSW bits have a different decomposition"
        );
        let is_whole = each.seeded.as_ref().map_or(each.gadget.is_none(), |seeded| seeded.bodies.len() as u64 == words);
        require!(is_whole, "the ciphertext of input {name} has the wrong number of polynomials");
        let holds = each
            .coefficients
            .as_ref()
            .is_none_or(|it| it.glwes.len() as u64 == glwe_words(words, secret.rank, secret.size));
        require!(holds, "the ciphertext of {name} was not made with the public key of these keys");
        if let (true, Some(reuse), Some(weights)) = (each.is_result(), &self.graph().reuse, &each.reusable_noise) {
            let advice = "compile both programs together, or this one with --compatible-with";
            require!(reuse.admits(weights), "input {name} has more noise than this program admits; {advice}");
            (each.rows, each.compressed) = (Some(client.whole_rows(machine, name, each)?), None);
        }
        Ok(())
    }

    /// Evaluates the public graph, and returns the public values of each case in turn.
    fn public_values(&self, machine: &Machine, inputs: &Ciphertexts) -> Result<Vec<Integer>> {
        let (graph, cases) = (self.graph(), self.graph().cases as usize);
        let arrays =
            graph.public.evaluate(machine, &inputs.public)?.into_values().filter(|array| !array.items.is_empty());
        let mut arrays: Vec<_> = arrays.map(|array| (array.items.len() / cases, array.items.into_iter())).collect();
        let mut public = Vec::new();
        for _ in 0..if arrays.is_empty() { 0 } else { cases } {
            let start = public.len();
            arrays.iter_mut().for_each(|(share, items)| public.extend(items.take(*share)));
            for (&index, (low, high)) in &graph.public_ranges {
                machine.context.proceed()?;
                let values =
                    &public[start + index as usize..][..*graph.public_lanes.get(&index).unwrap_or(&1) as usize];
                if let Some(value) = values.iter().find(|value| !(low..=high).contains(value)) {
                    return Err(invalid!("a public value is {value}, and the program was compiled for {low}..{high}"));
                }
            }
        }
        Ok(public)
    }
}

/// Refuses ciphertexts that share a mask. They have the same noise, so their sum has more than is counted.
fn require_independent(inputs: &Ciphertexts) -> Result<()> {
    let mut names = HashMap::new();
    for (name, each) in &inputs.encrypted {
        if let Some(other) = each.masks().into_iter().find_map(|mask| names.insert(mask, name)) {
            return Err(invalid!("inputs {other} and {name} are one ciphertext, which only a reusable program admits"));
        }
    }
    Ok(())
}
