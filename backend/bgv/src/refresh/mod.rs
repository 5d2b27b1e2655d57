//! Bootstrapping, by the removal of one digit. docs/reference/bgv-bootstrapping.md gives the method and its noise.
//!
//! The slots go down into coefficients. Under the key of a subring the ciphertext is rounded to the modulus t², where a
//! coefficient of its phase is t m + e. Those are the plaintext of a new ciphertext with the whole modulus, and go up into
//! slots. A polynomial leaves t m there, and a ciphertext of t m modulo t² is one of m modulo t.

mod plain;
mod plan;
mod polynomial;
mod subring;
mod transform;

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use lathe_core::{Context, Error, Result, ensure};

use self::plain::Plain;
pub use self::plan::{Refresh, Stage};
use self::polynomial::{Scaled, remover};
use self::transform::matrices;
use crate::rns::{Limb, Plaintext, Polynomial, Prime, each};
use crate::{Ciphertext, Key, KeyKind, Scheme};

/// They must include those of the plan.
pub type Keys<'a> = &'a BTreeMap<KeyKind, &'a Key>;

/// Where a refresh starts and ends.
pub struct Chain<'a> {
    /// The primes of each level.
    pub levels: &'a [usize],
    /// The source's.
    pub level: usize,
    /// What the source holds its values times, and what the result is to.
    pub factors: [&'a [u64]; 2],
}

/// A ciphertext within a refresh, and its level, or `None` on the way down.
type Observed<T> = Vec<(Option<usize>, T)>;

pub(crate) struct Refresher {
    pub plan: Refresh,
    /// The subring's.
    pub prime: Prime,
    /// For each plaintext prime. Only an evaluator needs them, so the first refresh makes them.
    tables: OnceLock<Vec<Tables>>,
}

struct Tables {
    wide: Plain,
    /// The matrices of the way down, and those of the way up.
    matrices: [Vec<Vec<Plaintext>>; 2],
    polynomial: Vec<u64>,
}

/// One refresh, modulo one plaintext prime.
struct Run<'a> {
    scheme: &'a Scheme,
    context: &'a Context,
    plan: &'a Refresh,
    keys: Keys<'a>,
    levels: &'a [usize],
    tables: &'a Tables,
    trace: Option<&'a Mutex<Observed<Vec<Polynomial>>>>,
}

impl Refresher {
    pub fn new(context: &Context, plan: &Refresh) -> Result<Self> {
        let prime = Prime::new(context.isa(), plan.ring_size, plan.subring_prime)?;
        Ok(Self { plan: plan.clone(), prime, tables: OnceLock::new() })
    }
}

impl Scheme {
    /// Makes a ciphertext of the same values at the plan's level. Its noise does not depend on the source's.
    pub fn refresh(&self, context: &Context, keys: Keys, source: &Ciphertext, chain: &Chain) -> Result<Ciphertext> {
        self.refreshed(context, keys, source, chain, &[])
    }

    /// Lists every ciphertext that a refresh settles at a level, so that their noise can be measured. Those of the way
    /// up have plaintexts modulo t², except for the last, which is the result.
    pub fn trace_refresh(
        &self,
        context: &Context,
        keys: Keys,
        source: &Ciphertext,
        chain: &Chain,
    ) -> Result<Observed<Ciphertext>> {
        let traces = Vec::from_iter(self.encoders.iter().map(|_| Mutex::default()));
        self.refreshed(context, keys, source, chain, &traces)?;
        let traces = Vec::from_iter(traces.into_iter().map(|trace| trace.into_inner().expect("nothing panicked")));
        let joined =
            |at: usize| Ok((traces[0][at].0, self.ciphertext(context, |residue| copied(&traces[residue][at].1))?));
        (0..traces[0].len()).map(joined).collect()
    }

    fn refreshed(
        &self,
        context: &Context,
        keys: Keys,
        source: &Ciphertext,
        chain: &Chain,
        traces: &[Mutex<Observed<Vec<Polynomial>>>],
    ) -> Result<Ciphertext> {
        let (plan, &Chain { levels, level, factors }) = (&self.refresher()?.plan, chain);
        self.check_polynomials(source, 2)?;
        factors.iter().try_for_each(|factor| self.check_constant(factor))?;
        let falling = levels.first() == Some(&self.primes.len()) && levels.is_sorted_by(|a, b| a >= b && *b > 0);
        let reaches = levels.len() > plan.top().max(level.saturating_add(plan.down.len()));
        ensure!(falling && reaches && levels[level] == source.limbs(), "the levels do not fit a refresh");
        ensure!(source.limbs() <= plan.low_primes(), "a refresh has more primes than its keys");
        let tables = self.tables(context)?;
        self.ciphertext(context, |residue| {
            let run =
                Run { scheme: self, context, plan, keys, levels, tables: &tables[residue], trace: traces.get(residue) };
            run.refreshed(&source.residues[residue], level, factors.map(|factor| factor[residue]))
        })
    }

    pub(crate) fn refresher(&self) -> Result<&Refresher> {
        self.refresher.as_ref().ok_or_else(|| Error::Invalid("these parameters have no plan for a refresh".into()))
    }

    fn tables(&self, context: &Context) -> Result<&[Tables]> {
        let Refresher { plan, tables, .. } = self.refresher()?;
        if let Some(tables) = tables.get() {
            return Ok(tables);
        }
        let made = each(context, self.encoders.len(), |residue| {
            let (t, root) = (self.plaintext_prime(residue), self.encoders[residue].root()?);
            let [narrow, wide] = [false, true].map(|wide| Plain::new(t, root, plan.slots, wide));
            let down = matrices(context, self, &narrow, &plan.stages(false))?;
            let up = matrices(context, self, &wide, &plan.stages(true))?;
            Ok(Tables { polynomial: remover(&wide, plan.bound), wide, matrices: [down, up] })
        })?;
        Ok(tables.get_or_init(|| made))
    }
}

impl<'a> Run<'a> {
    fn refreshed(&self, source: &[Polynomial], level: usize, [held, wanted]: [u64; 2]) -> Result<Vec<Polynomial>> {
        let (plain, [down, up]) = (&self.tables.wide, &self.tables.matrices);
        let mut value = copied(source)?;
        for ((stage, matrix), &kept) in self.plan.stages(false).into_iter().zip(down).zip(&self.levels[level + 1..]) {
            value = self.observed(None, self.stage((stage, matrix), &value, kept)?)?;
        }
        value = self.observed(Some(0), self.lifted(self.rounded(&self.switched_to_subring(&value)?))?)?;
        // Each butterfly that is undone doubles the values.
        let mut factor = self.plan.slots as u64;
        for (at, (stage, matrix)) in self.plan.stages(true).into_iter().zip(up).enumerate() {
            value = self.observed(Some(at + 1), self.stage((stage, matrix), &value, self.levels[at + 1])?)?;
            factor = plain.divide(factor, self.dropped(at));
        }
        // A phase of m / t modulo Q is -m / Q times Q / t.
        let modulus = plain.modulus.product(self.scheme.parameters.primes[..self.levels[level]].iter().copied());
        let wanted = plain.divide(plain.mul(wanted, modulus), plain.subtract(0, held));
        self.without_errors(Scaled { polynomials: value, factor }, wanted)
    }

    fn key(&self, kind: KeyKind) -> Result<&'a Key> {
        let key = *self.keys.get(&kind).ok_or_else(|| Error::Invalid(format!("a refresh needs the key {kind:?}")))?;
        self.scheme.check_key(key, |found| found == kind).map(|()| key)
    }

    /// The product of the primes that a level has and the next lacks, modulo t².
    fn dropped(&self, level: usize) -> u64 {
        let primes = &self.scheme.parameters.primes[self.levels[level + 1]..self.levels[level]];
        self.tables.wide.modulus.product(primes.iter().copied())
    }

    fn observed(&self, level: Option<usize>, value: Vec<Polynomial>) -> Result<Vec<Polynomial>> {
        if let Some(trace) = self.trace {
            trace.lock().expect("nothing panicked").push((level, copied(&value)?));
        }
        Ok(value)
    }
}

fn copied(polynomials: &[Polynomial]) -> Result<Vec<Polynomial>> {
    polynomials.iter().map(|limbs| limbs.iter().map(|limb| Limb::copy(limb)).collect()).collect()
}
