//! Automorphisms that share their digits (Halevi and Shoup, "Faster homomorphic linear transformations in HElib"), and
//! products with a matrix by baby steps and giant steps, which keep the special primes between the two (Bossuat,
//! Mouchet, Troncoso-Pastoriza and Hubaux, ePrint 2020/1203).

use lathe_core::{Buffer, Context, Result};

use super::modulus::SHORTEST_RUN;
use super::{Limb, Permutation, Polynomial, Prime, Rns, Row, Term, Weight, divide, each, transposed};

/// The places of a limb that go through all baby steps together, in the second-level cache.
const BLOCK: usize = 2048;
/// The words between two blocks of scratch space, which keep their equal places in different sets of the cache.
const GAP: usize = 72;

/// A limb of a body and its factor. A body that is multiplied by P has no limbs for the special primes.
type Body<'a> = Option<(&'a [u64], u64)>;

/// An automorphism, and the key that holds its image of the secret.
#[derive(Clone, Copy)]
pub struct Rotation<'a> {
    pub permutation: &'a Permutation,
    pub key: &'a [Row],
}

/// Weights for every prime of an [`Rns`], the special ones too. One that lies in a subring has runs of equal values,
/// and holds each run once.
pub struct Plaintext(Vec<Weights>);

enum Weights {
    Each(Limb),
    Runs(Vec<u64>),
}

impl Plaintext {
    fn weight(&self, limb: usize) -> Weight<'_> {
        Weight::Each(match &self.0[limb] {
            Weights::Each(limb) => limb,
            Weights::Runs(runs) => runs,
        })
    }

    /// The words in each limb of one that has so many coefficients.
    pub fn words(size: usize, coefficients: usize) -> usize {
        if size / coefficients < SHORTEST_RUN { size } else { coefficients }
    }
}

/// Adds some baby steps, each times a plaintext, to the sum so far. Then it rotates the whole sum, so that equal giant
/// steps need one key.
pub struct GiantStep<'a> {
    pub diagonals: Vec<(usize, &'a Plaintext)>,
    pub rotation: Option<Rotation<'a>>,
}

/// Room for so many blocks.
fn scratch(blocks: usize, block: usize) -> Result<Buffer<u64>> {
    Buffer::zeroed(&[blocks, block + GAP])
}

impl Rns<'_> {
    /// The polynomial in X^(N/n) that has these n coefficients. n is a power of two.
    pub fn plaintext(self, context: &Context, coefficients: &[i64]) -> Result<Plaintext> {
        let primes = self.extended(self.primes.len());
        let stride = primes[0].size() / coefficients.len();
        let limbs = each(context, primes.len(), |i| {
            let mut limb = primes[i].residues(coefficients, primes[i].modulus.montgomery(1))?;
            let spaced = &mut limb[..];
            (1..coefficients.len()).rev().for_each(|at| spaced.swap(at, at * stride));
            let (values, words) = (primes[i].values(limb), Plaintext::words(primes[i].size(), coefficients.len()));
            if words == values.len() {
                return Ok(Weights::Each(values));
            }
            Ok(Weights::Runs(values.iter().copied().step_by(stride).collect()))
        });
        limbs.map(Plaintext)
    }

    /// The image of a ciphertext under each automorphism.
    pub fn rotations(
        self,
        context: &Context,
        ciphertext: &[Polynomial],
        rotations: &[Rotation],
    ) -> Result<Vec<Vec<Polynomial>>> {
        let (count, primes) = (ciphertext[0].len(), self.extended(ciphertext[0].len()));
        let sums = transposed(self.with_digits(context, &ciphertext[1], |i, digits| {
            let body = ciphertext[0].get(i).map(|body| (&body[..], self.extension(primes[i])));
            let rotated =
                rotations.iter().map(|&rotation| self.rotated(primes[i], rotation, (count, i), (digits, body), &[]));
            Ok(rotated.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        })?);
        each(context, rotations.len(), |number| {
            each(context, 2, |part| divide(context, &primes, &sums[2 * number + part], count))
        })
    }

    /// Takes the giant steps in turn, and divides by the primes after the first `kept`. A baby step without a rotation
    /// is the ciphertext itself.
    pub fn diagonal_product(
        self,
        context: &Context,
        ciphertext: &[Polynomial],
        (babies, giants): (&[Option<Rotation>], &[GiantStep]),
        kept: usize,
    ) -> Result<Vec<Polynomial>> {
        let (count, primes) = (ciphertext[0].len(), self.extended(ciphertext[0].len()));
        let products = self.with_digits(context, &ciphertext[1], |i, digits| {
            self.baby_products(primes[i], ciphertext, digits, (babies, giants), i)
        })?;
        let mut products = transposed(products).into_iter();
        let mut sum = Vec::from_iter(products.by_ref().take(2));
        for giant in giants {
            // The next giant step's products are added in the same pass as this one's rotation.
            let next = Vec::from_iter(products.by_ref().take(2));
            if let Some(rotation) = giant.rotation {
                // Only the mask has to leave the special primes.
                let mask = divide(context, &primes, &sum.remove(1), count)?;
                sum = transposed(self.with_digits(context, &mask, |i, digits| {
                    let added = Vec::from_iter(next.iter().map(|part| &part[i][..]));
                    self.rotated(primes[i], rotation, (count, i), (digits, Some((&sum[0][i], 1))), &added)
                })?);
            } else if !next.is_empty() {
                sum = transposed(each(context, primes.len(), |i| {
                    let one = primes[i].modulus.weight(1);
                    (0..2).map(|part| primes[i].sum(&[(&sum[part][i], one), (&next[part][i], one)])).collect()
                })?);
            }
        }
        each(context, 2, |part| divide(context, &primes, &sum[part], kept))
    }

    /// Limb i of the body and the mask of each giant step's sum of products, times P.
    fn baby_products(
        self,
        prime: &Prime,
        ciphertext: &[Polynomial],
        digits: &[&[u64]],
        (babies, giants): (&[Option<Rotation>], &[GiantStep]),
        i: usize,
    ) -> Result<Vec<Limb>> {
        let (count, extension, block) = (ciphertext[0].len(), self.extension(prime), BLOCK.min(prime.size()));
        let (in_key, body) = (self.in_key(count, i), ciphertext[0].get(i).map(|body| (&body[..], extension)));
        let mut products = (0..2 * giants.len()).map(|_| Limb::unfilled(prime.size())).collect::<Result<Vec<_>>>()?;
        let (mut moved, mut steps) = (scratch(digits.len() + 1, block)?, scratch(2 * babies.len(), block)?);
        for start in (0..prime.size()).step_by(block) {
            for (baby, step) in babies.iter().zip(steps.chunks_mut(2 * (block + GAP))) {
                let (step_body, step_mask) = step.split_at_mut(block + GAP);
                let (step_body, step_mask) = (&mut step_body[..block], &mut step_mask[..block]);
                if let Some(rotation) = *baby {
                    let place = (count, i, start);
                    self.rotate_block(prime, rotation, place, (digits, body, &[]), &mut moved, [step_body, step_mask]);
                } else if i < count {
                    for (polynomial, out) in ciphertext.iter().zip([step_body, step_mask]) {
                        prime.sum_into(&[(&polynomial[i][start..], prime.modulus.weight(extension))], start, out);
                    }
                }
            }
            for (number, product) in products.iter_mut().enumerate() {
                let terms = giants[number / 2].diagonals.iter().map(|&(baby, plaintext)| {
                    (&steps[(2 * baby + number % 2) * (block + GAP)..], plaintext.weight(in_key))
                });
                prime.sum_into(&terms.collect::<Vec<_>>(), start, &mut product[start..][..block]);
            }
        }
        Ok(products)
    }

    /// Limb i of a rotated ciphertext times P, from that limb of its mask's digits, and of its body with a factor. The
    /// limbs that are `added`, if there are any, are not rotated.
    fn rotated(
        self,
        prime: &Prime,
        rotation: Rotation,
        (count, i): (usize, usize),
        (digits, body): (&[&[u64]], Body),
        added: &[&[u64]],
    ) -> Result<Vec<Limb>> {
        let (size, block) = (prime.size(), BLOCK.min(prime.size()));
        let (mut limbs, mut moved) =
            ([Limb::unfilled(size)?, Limb::unfilled(size)?], scratch(digits.len() + 1, block)?);
        for start in (0..size).step_by(block) {
            let out = limbs.each_mut().map(|limb| &mut limb[start..][..block]);
            self.rotate_block(prime, rotation, (count, i, start), (digits, body, added), &mut moved, out);
        }
        Ok(limbs.into())
    }

    /// One block of that. `moved` is scratch space.
    fn rotate_block(
        self,
        prime: &Prime,
        rotation: Rotation,
        (count, i, start): (usize, usize, usize),
        (digits, body, added): (&[&[u64]], Body, &[&[u64]]),
        moved: &mut [u64],
        out: [&mut [u64]; 2],
    ) {
        let block = out[0].len();
        for (limb, moved) in digits.iter().copied().chain(body.map(|body| body.0)).zip(moved.chunks_mut(block + GAP)) {
            rotation.permutation.gather_block(limb, start, &mut moved[..block]);
        }
        let (moved_digits, moved_body) = moved.split_at(digits.len() * (block + GAP));
        for (part, out) in out.into_iter().enumerate() {
            let mut terms: Vec<Term> =
                moved_digits.chunks(block + GAP).zip(self.weights(rotation.key, part, count, i)).collect();
            terms.extend(body.filter(|_| part == 0).map(|(_, factor)| (moved_body, prime.modulus.weight(factor))));
            terms.extend(added.get(part).map(|limb| (&limb[start..], prime.modulus.weight(1))));
            prime.sum_into(&terms, start, out);
        }
    }
}
