//! The trace and the scheme switch, which turn one coefficient of a GLWE ciphertext into the rows of a GGSW.

use zeroize::Zeroizing;

use crate::fourier::{Difference, Matrices, Prefetch, Product};
use crate::glwe::{self, Glwes, PADDING};
use crate::memory::Buffer;
use crate::simd::dispatch;
use crate::{Context, Gadget, Isa, Noise, Result, Ring, SecretKey, Seeded, glwe_encryption};

/// Matrix t < log N switches from the key under X -> X^(2^(t+1) + 1). Matrix log N + j encrypts each S_i * S_j.
pub struct TraceKey {
    pub(crate) ring: Ring,
    matrices: Matrices,
    isa: Isa,
}

/// Calls `visit(j, to, negated)` for where X^j goes under automorphism `step`.
#[inline(always)]
fn automorphism(size: usize, step: usize, mut visit: impl FnMut(usize, usize, bool)) {
    for j in 0..size {
        let exponent = j * ((2 << step) + 1);
        visit(j, exponent & (size - 1), exponent & size != 0);
    }
}

/// Writes the image of a polynomial under automorphism `step`, with its padding. It is written in order and read out
/// of order, which is the faster way round.
fn write_image(step: usize, values: &[f64], image: &mut [f64]) {
    let (size, power) = (values.len(), (2usize << step) + 1);
    // Each of Newton's steps doubles the three bits of the inverse that are right at first.
    let inverse = (0..3).fold(power, |x, _| x.wrapping_mul(2usize.wrapping_sub(power.wrapping_mul(x))));
    // The exponent modulo 2N is also kept at the top of a word, where its highest bit is the sign.
    let (stride, mask) = ((inverse as u64) << (63 - size.ilog2()), size - 1);
    let (values, mut from, mut top) = (&values[..=mask], 0usize, 0u64);
    for x in &mut image[..size] {
        *x = f64::from_bits(values[from & mask].to_bits() ^ (top & (1 << 63)));
        (from, top) = (from.wrapping_add(inverse), top.wrapping_add(stride));
    }
    glwe::wrap(image);
}

impl TraceKey {
    pub(crate) fn rows(ring: Ring, gadget: Gadget) -> usize {
        (ring.size.ilog2() as usize + ring.rank) * ring.rank * gadget.levels
    }

    pub(crate) fn generate(
        context: &Context,
        key: &SecretKey,
        ring: Ring,
        gadget: Gadget,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (size, steps) = (ring.size, ring.size.ilog2() as usize);
        // What each input polynomial of each matrix stands for.
        let mut factors = Zeroizing::new(vec![0u64; (steps + ring.rank) * ring.dimension()]);
        for (index, words) in factors.chunks_mut(size).enumerate() {
            let (matrix, bits) = (index / ring.rank, key.polynomial(size, index % ring.rank));
            if matrix < steps {
                automorphism(size, matrix, |j, to, negated| {
                    words[to] = if negated { bits[j] } else { bits[j].wrapping_neg() }
                });
                continue;
            }
            for (j, bit) in key.polynomial(size, matrix - steps).iter().enumerate() {
                context.proceed()?;
                let ((wrapped, straight), mask) = (words.split_at_mut(j), bit.wrapping_neg());
                straight.iter_mut().zip(bits).for_each(|(word, other)| *word = word.wrapping_add(other & mask));
                wrapped
                    .iter_mut()
                    .zip(&bits[size - j..])
                    .for_each(|(word, other)| *word = word.wrapping_sub(other & mask));
            }
        }
        glwe_encryption::encrypt(context, ring, key, noise, Self::rows(ring, gadget), |row, words| {
            let (factor, weight) = (&factors[row / gadget.levels * size..], gadget.weight(row % gadget.levels));
            words.iter_mut().zip(factor).for_each(|(word, x)| *word = x.wrapping_mul(weight));
        })
    }

    pub(crate) fn expand(context: &Context, seeded: &Seeded, ring: Ring, gadget: Gadget) -> Result<Self> {
        Ok(Self { ring, isa: context.isa(), matrices: seeded.expand_matrices(context, ring, ring.rank, gadget)? })
    }

    pub(crate) fn gadget(&self) -> Gadget {
        self.matrices.shape.gadget
    }

    /// Fetches the matrix after this one, in the course of that many products.
    fn after(&self, matrix: usize, products: usize) -> Prefetch {
        Prefetch::new(&self.matrices, (matrix + 1) % self.matrices.count(), products)
    }

    fn multiply(&self, product: &mut Product, matrix: usize, masks: Difference, sum: &mut [f64], ahead: &mut Prefetch) {
        product.decompose(masks, ahead);
        product.multiply_into(self.matrices.get(matrix), sum, ahead);
    }

    /// Replaces the last of `rank + 1` GLWE ciphertexts by one of its constant coefficient m alone, and each
    /// other by one of -S_j * m.
    pub(crate) fn fill_rows(&self, rows: &mut [u64]) -> Result<()> {
        let (ring, mut tracer, mut glwes) = (self.ring, Tracer::new(self)?, Glwes::new(self.ring, 2)?);
        let (value, row) = glwes.pair_mut(0, 1);
        let (mask_rows, body_row) = rows.split_at_mut(ring.rank * ring.words());
        glwe::from_words(body_row, ring.size, value);
        tracer.project(0, &mut [value]);
        glwe::to_words(value, ring.size, body_row);
        for (index, words) in mask_rows.chunks_mut(ring.words()).enumerate() {
            row.fill(0.0);
            tracer.add_times_key(index, value, row);
            glwe::to_words(row, ring.size, words);
        }
        Ok(())
    }
}

/// One thread's scratch space for the steps of a trace.
pub(crate) struct Tracer<'a> {
    key: &'a TraceKey,
    product: Product,
    /// The image of a ciphertext under an automorphism, and zero.
    glwes: Glwes,
    /// One polynomial of what a merge takes the image of.
    differences: Buffer<f64>,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(key: &'a TraceKey) -> Result<Self> {
        let (glwes, differences) = (Glwes::new(key.ring, 2)?, Buffer::zeroed(&[key.ring.size])?);
        Ok(Self { key, product: Product::new(&key.matrices)?, glwes, differences })
    }

    /// Takes the steps from `first` on, which keep only the coefficients at multiples of N / 2^first. The values
    /// share one pass over the key.
    ///
    /// Halving before each automorphism, smallest exponent first, makes each step a projection: the noise of the
    /// earlier steps is thinned out rather than doubled (ePrint 2025/1088).
    pub(crate) fn project(&mut self, first: usize, values: &mut [&mut [f64]]) {
        for step in first..self.key.ring.size.ilog2() as usize {
            let ahead = &mut self.key.after(step, values.len());
            for value in values.iter_mut() {
                value.iter_mut().for_each(|x| *x /= 2.0);
                self.take_image(step, value);
                self.add_image(step, value, ahead);
            }
        }
    }

    /// Takes one step on two ciphertexts for one automorphism, and leaves `even + X^(N / 2^(step+1)) * odd`. The
    /// automorphism negates that power of X, and the later ones fix it (Chen, Dai, Kim and Song, ePrint 2020/015).
    pub(crate) fn merge(&mut self, step: usize, even: &mut [f64], odd: &mut [f64]) {
        let size = self.key.ring.size;
        let (shift, differences) = (size >> (step + 1), &mut self.differences[..size]);
        let polynomials = even.chunks_mut(size + PADDING).zip(odd.chunks(size + PADDING));
        for ((even, odd), image) in polynomials.zip(self.glwes.get_mut(0).chunks_mut(size + PADDING)) {
            let (straight, wrapped) = odd[..size].split_at(size - shift);
            dispatch!(self.key.isa, |_simd| for (at, odd, sign) in [(0, wrapped, -1.0), (shift, straight, 1.0)] {
                for ((even, odd), difference) in even[at..].iter_mut().zip(odd).zip(&mut differences[at..]) {
                    (*even, *difference) = ((*even + sign * odd) / 2.0, (*even - sign * odd) / 2.0);
                }
            });
            write_image(step, differences, image);
        }
        self.add_image(step, even, &mut self.key.after(step, 1));
    }

    /// Adds a ciphertext of -S_index times the phase of `value`: the scheme switch.
    pub(crate) fn add_times_key(&mut self, index: usize, value: &[f64], sum: &mut [f64]) {
        let Ring { rank, size } = self.key.ring;
        // -S_j * (B - Σ A_i S_i): the body needs no key, since it can stand in mask j.
        let body = glwe::polynomial(value, size, rank);
        glwe::update(sum, size, index, |j, x| x + body[j]);
        let masks = Difference { plus: value, shift: 0, minus: self.glwes.get(1) };
        let matrix = size.ilog2() as usize + index;
        self.key.multiply(&mut self.product, matrix, masks, sum, &mut self.key.after(matrix, 1));
    }

    fn take_image(&mut self, step: usize, value: &[f64]) {
        let size = self.key.ring.size;
        for (index, image) in self.glwes.get_mut(0).chunks_mut(size + PADDING).enumerate() {
            write_image(step, glwe::polynomial(value, size, index), image);
        }
    }

    /// Adds the last image, switched back to the key.
    fn add_image(&mut self, step: usize, sum: &mut [f64], ahead: &mut Prefetch) {
        let (Ring { rank, size }, image) = (self.key.ring, self.glwes.get(0));
        let body = glwe::polynomial(image, size, rank);
        glwe::update(sum, size, rank, |j, x| x + body[j]);
        self.key.multiply(
            &mut self.product,
            step,
            Difference { plus: image, shift: 0, minus: self.glwes.get(1) },
            sum,
            ahead,
        );
    }
}
