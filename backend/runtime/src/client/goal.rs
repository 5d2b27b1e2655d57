//! Holds a program and its keys to their user's goal, before keys are made or anything is encrypted.
//!
//! Security is rated from the parameters, and no stated level counts. The failure probability is the one that the
//! file states: deriving it for TFHE takes the compiler's noise analysis, which `lathe check` runs.

use std::sync::Arc;

use super::Client;
use crate::program::{KeySpecification, RingParameters, Variant, slots_problem};
use crate::security::{Lwe, SecretKind, Tables};
use crate::{Error, Result, require};

const SECURITY: f64 = 128.0;
const LOG2_P_FAIL: f64 = -128.0;

/// log2 of a probability of failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    OfARun(f64),
    OfEachBootstrap(f64),
}

/// What a user asks of a program. The default is 128 bits, or the level that it was compiled for if that is higher, and
/// a failure probability of 2^-128 for each run.
#[derive(Clone, Default)]
pub struct Goal {
    pub security: Option<f64>,
    pub failure: Option<Failure>,
    /// Waives both. It is for tests.
    pub allow_insecure: bool,
    /// Rates keys in place of the shipped tables.
    pub tables: Option<Arc<Tables>>,
}

impl Client {
    /// Says how its keys, and any other secrets of the key set `with`, fall furthest short of a level.
    fn insecurity(&self, goal: &Goal, security: f64, with: Option<&KeySpecification>) -> Option<String> {
        if !self.stages.is_empty() {
            let of_stage = |(number, stage): (_, &Self)| {
                stage.insecurity(goal, security, None).map(|problem| format!("in stage {number} {problem}"))
            };
            return self.stages.iter().enumerate().find_map(of_stage);
        }
        let mut problems = Vec::new();
        for (number, set) in self.parameter_sets.iter().enumerate() {
            let suffix = if self.parameter_sets.len() > 1 { format!(" of set {number}") } else { String::new() };
            problems.extend(set.problems().into_iter().map(|(name, lwe)| (format!("{name}{suffix}"), lwe)));
        }
        if let Some(ring) = &self.ring_parameters {
            if ring.variant != Variant::Standard {
                let name = format!("{:?}", ring.variant).to_lowercase();
                return Some(format!("the {name} variant rests on an unproven assumption, and has no security rating"));
            }
            problems.extend(ring.problems());
        }
        // Their evaluation keys may encrypt this program's secrets under the others.
        for keys in with.iter() {
            let others = keys.slots.iter().filter(|&slots| Some(slots) != self.keys.slots.as_ref());
            problems.extend(others.map(|slots| ("key of the slots of these keys".into(), slots_problem(slots))));
            for (name, each) in keys.secrets.iter().filter(|(name, _)| !self.keys.secrets.contains_key(*name)) {
                let start = each.prefix.map_or(each, |prefix| &keys.secrets[&prefix]);
                let secret = SecretKind::of(start.distribution, start.block_length);
                let lwe = Lwe { dimension: each.dimension(), log2_std: each.log2_std, log2_modulus: 64, secret };
                problems.push((format!("{name} secret of these keys"), lwe));
            }
        }
        let tables = goal.tables.clone().unwrap_or_else(|| Arc::new(Tables::shipped()));
        let (name, bits) = problems
            .into_iter()
            .map(|(name, lwe)| (name, tables.security_bits(lwe)))
            .min_by(|a, b| a.1.total_cmp(&b.1))?;
        (bits < security).then(|| match bits {
            0.0 => format!("the {name} has no security rating"),
            _ => format!("the {name} has {:.1} bits of security, under {security}", (bits * 10.0).floor() / 10.0),
        })
    }

    /// Says how its keys fall short, under the goal's tables, of the level that it was compiled for.
    pub fn shortfall(&self, goal: &Goal) -> Option<String> {
        self.insecurity(goal, self.stated.security, None)
    }

    /// The stages of a mixed program are held to what they state themselves, so it fails as often as all of them.
    fn log2_p_fail(&self, per_bootstrap: bool) -> f64 {
        let stages = self.stages.iter().map(|stage| stage.log2_p_fail(per_bootstrap));
        let worst = stages.clone().fold(f64::NEG_INFINITY, f64::max);
        if per_bootstrap {
            return self.stated.log2_p_fail_per_bootstrap.max(worst);
        }
        let union = worst + stages.map(|each| (each - worst).exp2()).sum::<f64>().log2();
        self.stated.log2_p_fail.max(union).min(0.0)
    }

    /// Refuses to make keys for a program that misses the goal or, given `keys`, to encrypt under them.
    pub(crate) fn require_goal(&self, goal: &Goal, keys: Option<&KeySpecification>) -> Result<()> {
        require!(
            goal.security.is_none_or(|level| (80.0..=256.0).contains(&level)),
            "the security level must be from 80 to 256 bits"
        );
        let (stated, wanted) = match goal.failure.unwrap_or(Failure::OfARun(LOG2_P_FAIL)) {
            Failure::OfARun(wanted) => (self.log2_p_fail(false), wanted),
            Failure::OfEachBootstrap(wanted) => (self.log2_p_fail(true), wanted),
        };
        require!(wanted < 0.0, "a failure probability must be under 1");
        if goal.allow_insecure {
            return Ok(());
        }
        let mut reasons =
            Vec::from_iter(self.insecurity(goal, goal.security.unwrap_or(self.stated.security.max(SECURITY)), keys));
        if stated > wanted {
            reasons.push(format!(
                "the file states a failure probability of up to 2^{stated:.1}, which is over 2^{wanted}"
            ));
        }
        // The noise of a whole BGV program is bounded here too, at the probability that it states.
        let overflows = |(p, own): (&RingParameters, &Self)| {
            own.blocks
                .values()
                .flatten()
                .any(|block| !block.refreshes_hold || block.log2_limit + 1.0 > p.level_bits(block.state.level) + 1e-6)
        };
        if self.stages.iter().chain([self]).filter_map(|own| own.ring_parameters().zip(Some(own))).any(overflows) {
            reasons.push("its noise shows that it fails more often than the file states".into());
        }
        let refusal = if keys.is_some() { "nothing was encrypted" } else { "no keys were made" };
        let advice = "to accept that, give a lower --security, a higher --p-fail, or --p-fail-per-bootstrap";
        if reasons.is_empty() {
            Ok(())
        } else {
            Err(Error::Unsafe(format!("{refusal}, because {}; {advice}", reasons.join(", and "))))
        }
    }
}
