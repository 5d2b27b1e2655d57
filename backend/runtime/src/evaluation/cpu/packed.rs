//! BGV's operations on the CPU. They keep track of the factors that levels bring.

use lathe_bgv::{Chain, Ciphertext, Scheme};

use super::{Cpu, CpuBuffer};
use crate::ciphertexts::Block;
use crate::error::About;
use crate::evaluation::Call;
use crate::program::{Operation, State};
use crate::{Result, invalid};

impl Cpu<'_> {
    pub(super) fn on_packed(&self, scheme: &Scheme, call: &Call, sources: &[&CpuBuffer]) -> Result<Ciphertext> {
        let (graph, context, op) = (self.program.graph(), &self.machine.context, call.operation());
        let p = self.program.client().ring_parameters().expect("it has a scheme");
        let sources = sources.iter().map(|source| if let CpuBuffer::Packed(it) = source { Some(it) } else { None });
        let sources: Vec<_> = sources
            .collect::<Option<_>>()
            .ok_or_else(|| invalid!("it reads a kind of ciphertext that it does not accept"))?;
        let state = op.reads().next().map_or(State::default(), |source| graph.types[source].state());
        let key =
            op.ring_key(p.variant).map(|name| self.keys.ring.get(&name).ok_or_else(|| invalid!("{name} is missing")));
        let key = key.transpose()?.map(|key| &**key);
        let slots = |plaintext: usize| {
            p.residues(graph.plaintexts[plaintext].iter().map(|&index| call.run.public(0, index.into())))
        };
        // The same values, raised, at that level or a later one. Dropping primes changes neither them nor the noise.
        let scale =
            |level: usize| p.quotient(&p.factor(State { level, raised: true, quadratic: false }), &p.factor(state));
        let raised = |source, level: usize| scheme.combine(context, &[(source, &scale(level))], p.levels[level]);
        let top = State { level: p.refresh.as_ref().map_or(0, |plan| plan.top()), ..State::default() };
        Ok(match (op, key) {
            (Operation::SlotInput { name, block, .. }, _) => {
                let input = &call.run.inputs()[name];
                let limbs = p.levels[if input.is_result() { top.level } else { 0 }];
                let read = match &input.blocks[*block] {
                    Block::Seeded(seeded) => scheme.expand(context, &seeded.kernel()),
                    Block::Whole { words, .. } => scheme.read(context, words, limbs),
                };
                let read = read.about("an input's ciphertext is not valid")?;
                // A reusable program brings a fresh ciphertext to the level of its results.
                match graph.reuse.is_some() && !input.is_result() {
                    true => scheme.switch_modulus(context, &raised(&read, top.level - 1)?, p.levels[top.level])?,
                    false => read,
                }
            }
            (Operation::Refresh { .. }, _) => {
                let chain =
                    Chain { levels: &p.levels, level: state.level, factors: [&p.factor(state), &p.factor(top)] };
                let keys = self.keys.ring.iter().map(|(name, key)| (name.kernel(), &**key)).collect();
                scheme.refresh(context, &keys, sources[0], &chain)?
            }
            (Operation::Combine { weights, .. }, _) => {
                let weights: Vec<_> = weights.iter().map(|weight| p.residues([weight])).collect();
                let terms: Vec<_> = sources.iter().copied().zip(weights.iter().map(Vec::as_slice)).collect();
                scheme.combine(context, &terms, p.levels[state.level])?
            }
            (Operation::AddPlain { plaintext, .. }, _) => {
                scheme.add_plain(context, sources[0], &slots(*plaintext), &p.factor(state))?
            }
            (Operation::MultiplyPlain { plaintext, .. }, _) => {
                scheme.multiply_plain(context, sources[0], &slots(*plaintext), &p.factor(state))?
            }
            (Operation::Multiply { .. }, key) => scheme.multiply(context, [sources[0], sources[1]], key)?,
            (Operation::Relinearize { .. }, Some(key)) => scheme.relinearize(context, sources[0], key)?,
            (Operation::RotateSlots { .. }, Some(key)) => scheme.rotate(context, sources[0], key)?,
            (&Operation::SwitchModulus { level, .. }, _) => {
                let is_ready =
                    p.levels[level - 1] == p.levels[state.level] && scale(level - 1).iter().all(|&it| it == 1);
                let scaled = (!is_ready).then(|| raised(sources[0], level - 1)).transpose()?;
                scheme.switch_modulus(context, scaled.as_ref().unwrap_or(sources[0]), p.levels[level])?
            }
            _ => raised(sources[0], state.level)?,
        })
    }
}
