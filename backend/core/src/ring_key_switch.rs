//! A key switch by products in a small ring (after Chen, Dai, Kim and Song, ePrint 2020/015).
//!
//! The output's secret is read as polynomials modulo X^d + 1, and the key's rows come in groups of d, for d successive
//! input coefficients and one level. Row j of a group has the mask of its first row times X^j, so a group is one
//! module-LWE ciphertext. The group's digits, read as a polynomial, then take one product with that first mask. Each
//! row still has a body and noise of its own, so the result is that of a plain key switch with those rows.
//!
//! The products are exact. Masks are cut into signed limbs of 32 bits, and a *block* of groups is summed in the Fourier
//! domain and then rounded. The error of a block is at most c 2^-53 Σ |digits| |limbs|, in 2-norms (Percival, Math.
//! Comp. 72, Theorem 5.1), where c has 8 for each stage of the three transforms, and 2 for each group in the sum.

use std::array::from_fn;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::error::ensure;
use crate::lane_fft::LaneFft;
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch, prefetch_span};
use crate::torus::Word;
use crate::{Context, Gadget, Isa, Noise, Result, SecretKey, Seed, Seeded, memory};

const LEAST_DEGREE: usize = 16;
const GREATEST_DEGREE: usize = 64;
/// With wider digits, the levels of one input polynomial would not fit in an exact block.
const WIDEST_DIGIT: usize = 5;
/// The groups in a block, at most. The spectra of their digits stay in the first-level cache.
const BLOCK: usize = 32;
/// Ciphertexts that share one pass over the key.
const BATCH: usize = 64;
/// How far ahead of its reads the key is fetched, in bytes.
const AHEAD: usize = 4096;
/// Adding this rounds a number under 2^51, and leaves the integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// The sizes of a key. It switches `inputs` coefficients to a secret of `rank` polynomials.
#[derive(Clone, Copy)]
pub struct Shape {
    inputs: usize,
    rank: usize,
    degree: usize,
    gadget: Gadget,
    limbs: usize,
    /// The groups in a block, which holds all the levels of some input polynomials.
    groups: usize,
}

impl Shape {
    pub fn new((inputs, to): (usize, usize), degree: usize, gadget: Gadget, narrow: bool) -> Result<Self> {
        let known = degree.is_power_of_two() && (LEAST_DEGREE..=GREATEST_DEGREE).contains(&degree);
        ensure!(known, "the degree of a key switch must be 1, 16, 32 or 64, not {degree}");
        ensure!(to.is_multiple_of(degree), "a key switch of degree {degree} cannot lead to the dimension {to}");
        ensure!(gadget.base_log <= WIDEST_DIGIT, "a key switch by ring products has digits of at most 5 bits");
        // A digit is at most 2^(base_log - 1) and a limb 2^31, so this keeps the error under a half.
        let is_exact = |groups: &usize| ((120 + 2 * groups) * groups * degree) << gadget.base_log < 1 << 22;
        let sizes = (gadget.levels..=BLOCK.max(gadget.levels)).step_by(gadget.levels);
        let groups = sizes.take_while(is_exact).last().expect("the levels of one polynomial are exact");
        Ok(Self { inputs, rank: to / degree, degree, gadget, limbs: if narrow { 1 } else { 2 }, groups })
    }

    /// The input coefficients that a block takes.
    fn block_inputs(self) -> usize {
        self.groups / self.gadget.levels * self.degree
    }

    fn blocks(self) -> usize {
        self.inputs.div_ceil(self.block_inputs())
    }

    /// A column is one limb of one polynomial of the masks. The high limbs come first.
    fn columns(self) -> usize {
        self.rank * self.limbs
    }

    /// The values of one column of a block, or of the digits that meet it.
    fn column_values(self) -> usize {
        self.groups * self.degree
    }

    /// Makes room for a polynomial of each group, and for more that fill the lanes of the widest vector.
    fn polynomials(self) -> Result<Buffer<f64>> {
        Buffer::zeroed(&[self.groups.next_multiple_of(8), self.degree])
    }
}

/// Encrypts `message(row)` in each row, where the rows are by input coefficient and then by level.
pub fn generate(
    context: &Context,
    shape: Shape,
    secret: &SecretKey,
    message: impl Fn(usize) -> u64 + Sync,
    noise: Noise,
) -> Result<Seeded<'static>> {
    let in_words = if shape.limbs == 1 { encrypt::<u32> } else { encrypt::<u64> };
    in_words(context, shape, secret, message, noise)
}

fn encrypt<T: Word>(
    context: &Context,
    shape: Shape,
    secret: &SecretKey,
    message: impl Fn(usize) -> u64 + Sync,
    noise: Noise,
) -> Result<Seeded<'static>> {
    let (Shape { degree, gadget: Gadget { levels, .. }, .. }, seed, noise_seed) =
        (shape, Seed::fresh()?, Seed::fresh()?);
    let mut bodies = memory::zeros(&[shape.inputs, levels])?;
    let encrypt_polynomial = |(polynomial, bodies): (usize, &mut [u64])| {
        let mut mask = vec![T::zeroed(); secret.dimension()];
        for level in 0..levels {
            seed.stream(polynomial * levels + level).fill(&mut mask);
            for at in (level..bodies.len()).step_by(levels) {
                let row = polynomial * degree * levels + at;
                bodies[at] = secret.body(context, &mask, (&noise_seed, row), noise).wrapping_add(message(row));
                mask.chunks_mut(degree).for_each(multiply_by_x);
            }
        }
        context.proceed()
    };
    context.pool().install(|| bodies.par_chunks_mut(degree * levels).enumerate().try_for_each(encrypt_polynomial))?;
    Ok(Seeded { seed, bodies: bodies.into() })
}

fn multiply_by_x<T: Word>(polynomial: &mut [T]) {
    polynomial.rotate_right(1);
    polynomial[0] = T::from_low_bits(polynomial[0].low_bits().wrapping_neg());
}

/// A key's bodies, and the spectra of the first mask of each group.
pub struct RingMatrix {
    shape: Shape,
    isa: Isa,
    fft: LaneFft,
    seed: Seed,
    /// By group, and then by row.
    bodies: Vec<u64>,
    /// By block, column, vector of frequencies and group. Without them, each pass makes one block at a time.
    spectra: Option<Buffer<f64>>,
}

impl RingMatrix {
    pub fn new(context: &Context, shape: Shape, key: &Seeded, stays_seeded: bool) -> Result<Self> {
        let (degree, levels) = (shape.degree, shape.gadget.levels);
        let mut bodies = memory::zeros(&[shape.blocks(), shape.column_values()])?;
        for (row, &body) in key.bodies.iter().enumerate() {
            let (input, level) = (row / levels, row % levels);
            bodies[(input / degree * levels + level) * degree + input % degree] = body;
        }
        let (isa, fft, seed) = (context.isa(), LaneFft::new(degree), key.seed.clone());
        let mut matrix = Self { shape, isa, fft, seed, bodies, spectra: None };
        if !stays_seeded {
            let length = shape.columns() * shape.column_values();
            let mut spectra = Buffer::zeroed(&[shape.blocks(), length])?;
            let write = |(block, spectra)| matrix.write_block(block, spectra).and_then(|()| context.proceed());
            context.pool().install(|| spectra.par_chunks_mut(length).enumerate().try_for_each(write))?;
            matrix.spectra = Some(spectra);
        }
        Ok(matrix)
    }

    fn write_block(&self, block: usize, spectra: &mut [f64]) -> Result<()> {
        let shape @ Shape { degree, limbs, groups, .. } = self.shape;
        let (length, mut masks) = (shape.columns() * degree, vec![0u32; shape.columns() * shape.column_values()]);
        let mut words = vec![0u64; length / 2];
        for (group, mask) in (block * groups..).zip(masks.chunks_mut(length)) {
            if limbs == 1 {
                self.seed.stream(group).fill(mask);
                continue;
            }
            self.seed.stream(group).fill(&mut words);
            let (high, low) = mask.split_at_mut(words.len());
            for ((high, low), word) in high.iter_mut().zip(low).zip(&words) {
                (*high, *low) = (u32::narrow(word.wrapping_add(1 << 31)), *word as u32);
            }
        }
        // The key absorbs the factor that the inverse transform leaves.
        let (scale, mut polynomials) = (2.0 / degree as f64, shape.polynomials()?);
        dispatch!(self.isa, |s| {
            for (column, spectra) in spectra.chunks_mut(shape.column_values()).enumerate() {
                for (values, mask) in polynomials.chunks_mut(degree).zip(masks.chunks(length)) {
                    for (value, &limb) in values.iter_mut().zip(&mask[column * degree..]) {
                        *value = f64::from(limb as i32) * scale;
                    }
                }
                self.write_spectra(s, &polynomials, spectra);
            }
        });
        Ok(())
    }

    /// Writes the product of each ciphertext's digits with the key to `output`, in 64-bit words.
    pub fn multiply(&self, context: &Context, ciphertexts: &[&[u64]], output: &mut [u64]) -> Result<()> {
        let (share, words) = (context.share(ciphertexts.len(), BATCH), self.shape.rank * self.shape.degree + 1);
        let batches = ciphertexts.par_chunks(share).zip(output.par_chunks_mut(share * words));
        context.pool().install(|| batches.try_for_each(|(batch, output)| self.multiply_batch(context, batch, output)))
    }

    fn multiply_batch(&self, context: &Context, batch: &[&[u64]], output: &mut [u64]) -> Result<()> {
        let shape @ Shape { rank, degree, .. } = self.shape;
        let (length, sum_words) = (shape.columns() * shape.column_values(), shape.columns() * degree);
        let mut made = Buffer::zeroed(&[if self.spectra.is_some() { 0 } else { length }])?;
        let (mut digits, mut spectra) = (shape.polynomials()?, Buffer::zeroed(&[shape.column_values()])?);
        let (mut sums, mut bodies) = (memory::zeros(&[batch.len(), sum_words])?, vec![0u64; batch.len()]);
        for block in 0..shape.blocks() {
            context.proceed()?;
            let key = match &self.spectra {
                Some(spectra) => &spectra[block * length..][..length],
                None => self.write_block(block, &mut made).map(|()| &*made)?,
            };
            for ((ciphertext, body), sums) in batch.iter().zip(&mut bodies).zip(sums.chunks_mut(sum_words)) {
                dispatch!(self.isa, |s| {
                    *body = body.wrapping_add(self.decompose(block, ciphertext, &mut digits));
                    self.write_spectra(s, &digits, &mut spectra);
                    self.add_products(s, &spectra, key, sums);
                });
            }
        }
        for ((output, body), sums) in output.chunks_mut(rank * degree + 1).zip(bodies).zip(sums.chunks(sum_words)) {
            let (high, low) = sums.split_at(rank * degree);
            output.iter_mut().zip(high).for_each(|(word, high)| *word = high << 32);
            output.iter_mut().zip(low).for_each(|(word, low)| *word = word.wrapping_add(*low));
            output[rank * degree] = body;
        }
        Ok(())
    }

    /// Writes the digits of each group of a block, and returns their product with the key's bodies.
    #[inline(always)]
    fn decompose(&self, block: usize, ciphertext: &[u64], digits: &mut [f64]) -> u64 {
        let shape @ Shape { inputs, degree, gadget, .. } = self.shape;
        let (bodies, mut sums) = (&self.bodies[block * shape.column_values()..], [0u64; LEAST_DEGREE]);
        for at in (0..shape.block_inputs()).step_by(LEAST_DEGREE) {
            let rest = ciphertext[..inputs].get(block * shape.block_inputs() + at..).unwrap_or_default();
            let words = rest.first_chunk().copied().unwrap_or_else(|| from_fn(|j| rest.get(j).copied().unwrap_or(0)));
            let first = at / degree * degree * gadget.levels + at % degree;
            gadget.decompose_each::<LEAST_DEGREE>(
                words,
                #[inline(always)]
                |level, found| {
                    let place = first + level * degree..first + level * degree + LEAST_DEGREE;
                    let (digits, bodies) = (&mut digits[place.clone()], &bodies[place]);
                    for j in 0..LEAST_DEGREE {
                        digits[j] = f64::from_bits(ROUNDER.to_bits().wrapping_add(found[j])) - ROUNDER;
                        sums[j] = sums[j].wrapping_add(found[j].wrapping_mul(bodies[j]));
                    }
                },
            );
        }
        sums.into_iter().fold(0, u64::wrapping_add)
    }

    /// Transforms a polynomial of each group. The spectra are by vector of frequencies, and then by group.
    #[inline(always)]
    fn write_spectra<const W: usize, S: Simd<W>>(&self, s: S, polynomials: &[f64], spectra: &mut [f64]) {
        let Shape { degree, groups, .. } = self.shape;
        let (spectra, lanes) =
            (cast_slice_mut::<_, [S::V; 2]>(spectra), &mut [s.splat(0.0); GREATEST_DEGREE][..degree]);
        for (first, polynomials) in (0..groups).step_by(W).zip(cast_slice::<_, S::V>(polynomials).chunks(degree)) {
            for (at, tile) in lanes.as_chunks_mut().0.iter_mut().enumerate() {
                *tile = s.transpose(from_fn(|lane| polynomials[lane * degree / W + at]));
            }
            self.fft.forward(s, lanes);
            let (re, im) = lanes.split_at(degree / 2);
            for (at, (re, im)) in re.as_chunks().0.iter().zip(im.as_chunks().0).enumerate() {
                let (re, im) = (s.transpose(*re), s.transpose(*im));
                for lane in (0..W).filter(|lane| first + lane < groups) {
                    spectra[at * groups + first + lane] = [re[lane], im[lane]];
                }
            }
        }
    }

    /// Adds the digits' product with each column of a block to that column's polynomial in `sums`.
    #[inline(always)]
    fn add_products<const W: usize, S: Simd<W>>(&self, s: S, digits: &[f64], key: &[f64], sums: &mut [u64]) {
        let Shape { degree, groups, .. } = self.shape;
        let [digits, key] = [digits, key].map(cast_slice::<_, [S::V; 2]>);
        let lanes = &mut [s.splat(0.0); GREATEST_DEGREE][..degree];
        for (columns, sums) in key.chunks(W * digits.len()).zip(sums.chunks_mut(W * degree)) {
            for (lane, column) in columns.chunks(digits.len()).enumerate() {
                for at in 0..degree / 2 / W {
                    let product = dot(s, &digits[at * groups..][..groups], &column[at * groups..][..groups]);
                    [lanes[at * W + lane], lanes[degree / 2 + at * W + lane]] = product;
                }
            }
            for tile in lanes.as_chunks_mut().0 {
                *tile = s.transpose(*tile);
            }
            self.fft.inverse(s, lanes);
            for (at, tile) in lanes.as_chunks().0.iter().enumerate() {
                for (sums, values) in sums.chunks_mut(degree).zip(s.transpose(*tile)) {
                    let rounded = s.add(values, s.splat(ROUNDER));
                    for (sum, bits) in sums[at * W..][..W].iter_mut().zip(cast_slice::<_, u64>(&[rounded])) {
                        *sum = sum.wrapping_add(bits.wrapping_sub(ROUNDER.to_bits()));
                    }
                }
            }
        }
    }
}

/// The sum of the products of complex numbers.
#[inline(always)]
fn dot<const W: usize, S: Simd<W>>(s: S, digits: &[[S::V; 2]], key: &[[S::V; 2]]) -> [S::V; 2] {
    let [mut real, mut imaginary, mut cross, mut other_cross] = [s.splat(0.0); 4];
    for (x, y) in digits.iter().zip(key) {
        prefetch_span(y, AHEAD, size_of_val(y));
        (real, imaginary) = (s.mul_add(x[0], y[0], real), s.mul_add(x[1], y[1], imaginary));
        (cross, other_cross) = (s.mul_add(x[0], y[1], cross), s.mul_add(x[1], y[0], other_cross));
    }
    [s.sub(real, imaginary), s.add(cross, other_cross)]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A plain key switch, on rows whose masks are rotated one coefficient at a time.
    fn plain_product<T: Word>(shape: Shape, key: &Seeded, ciphertext: &[u64]) -> Vec<u64> {
        let Shape { rank, degree, gadget, .. } = shape;
        let (mut sums, mut mask) = (vec![0u64; rank * degree + 1], vec![T::zeroed(); rank * degree]);
        for (index, &x) in ciphertext.iter().enumerate() {
            gadget.decompose(x, |level, digit| {
                key.seed.stream(index / degree * gadget.levels + level).fill(&mut mask);
                for (at, word) in mask.iter().enumerate() {
                    let (power, product) = (at % degree + index % degree, word.widen().wrapping_mul(digit));
                    let sum = &mut sums[at / degree * degree + power % degree];
                    *sum = if power < degree { sum.wrapping_add(product) } else { sum.wrapping_sub(product) };
                }
                let body = key.bodies[index * gadget.levels + level].wrapping_mul(digit);
                sums[rank * degree] = sums[rank * degree].wrapping_add(body);
            });
        }
        sums
    }

    fn matches_the_plain_product<T: Word>(degree: usize, gadget: Gadget) {
        let (inputs, to, count, seed) = (9 * degree + 5, 9 * degree, 5, Seed::from([5; 32]));
        let shape = Shape::new((inputs, to), degree, gadget, T::BITS == 32).unwrap();
        let (mut words, mut bodies) = (vec![0u64; count * inputs], vec![0u64; inputs * gadget.levels]);
        seed.stream(usize::MAX).fill(&mut words);
        seed.stream(usize::MAX - 1).fill(&mut bodies);
        // Every digit of the first ciphertext is about as large as it can be.
        words[..inputs]
            .fill((0..gadget.levels).map(|level| gadget.weight(level) * ((1 << (gadget.base_log - 1)) - 1)).sum());
        let (key, ciphertexts) = (Seeded { seed, bodies: bodies.into() }, Vec::from_iter(words.chunks(inputs)));
        let expected: Vec<_> = ciphertexts.iter().flat_map(|each| plain_product::<T>(shape, &key, each)).collect();
        for isa in Isa::available() {
            for (threads, stays_seeded) in [(1, false), (3, false), (2, true)] {
                let context = Context::new(threads, isa).unwrap();
                let (matrix, mut output) =
                    (RingMatrix::new(&context, shape, &key, stays_seeded), vec![1; expected.len()]);
                matrix.unwrap().multiply(&context, &ciphertexts, &mut output).unwrap();
                assert!(output == expected, "degree {degree}, {gadget:?}, {isa:?}");
            }
        }
    }

    #[test]
    fn both_word_sizes_match_the_plain_product() {
        for degree in [16, 32, 64] {
            for (base_log, levels) in [(2, 7), (5, 6), (4, 1), (1, 17)] {
                matches_the_plain_product::<u32>(degree, Gadget::new(base_log, levels).unwrap());
                matches_the_plain_product::<u64>(degree, Gadget::new(base_log, 2 * levels).unwrap());
            }
        }
    }

    #[test]
    fn every_gadget_with_narrow_digits_has_an_exact_block() {
        for (base_log, levels) in (1..=8).flat_map(|bits| (1..=64 / bits).map(move |levels| (bits, levels))) {
            let shape = Shape::new((2048, 832), 64, Gadget::new(base_log, levels).unwrap(), false);
            assert_eq!(shape.is_ok(), base_log <= 5);
        }
    }
}
