//! Exact arithmetic modulo a prime below 2^50, on vectors of doubles.
//!
//! A fused multiply-add gives the error of a rounded product, so a product is reduced in six operations (van der
//! Hoeven, Lecerf and Quintin, "Modular SIMD arithmetic in Mathemagix"). Between the load and the store, residues are
//! signed and not fully reduced. The comments bound them in multiples of the prime q.

use std::array::from_fn;

use bytemuck::cast;
use lathe_core::{Isa, Simd, prefetch_into};

use super::modulus::{Modulus, Term};

/// Adding this rounds a number of at most 2^51 to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// A transform of at most so many words is done stage by stage, in the first-level cache.
const CACHED: usize = 2048;
/// The vectors of a sum that are accumulated together, in registers, and those of a conversion.
const SUMMED: usize = 8;
const CONVERTED: usize = 4;
/// The words of each source that a conversion holds in the first-level cache.
pub const STAGED: usize = 128;
/// How far ahead a sum asks for its words.
const AHEAD: usize = 128;
/// A sum that starts here stays within its binade through `CHAINED` products, and so is rounded to multiples of 2^51.
const ANCHOR: f64 = (3u128 << 102) as f64;
/// Each leaves an error of at most 2^50, and those must add up exactly, with 2q more.
const CHAINED: usize = 6;
/// Each product adds at most 3q/4, and a sum must stay below 2^53.
const MOST_TERMS: usize = 8;
/// The smallest ring whose outer pass leaves whole squares of the widest vectors.
const SMALLEST: usize = 256;

/// The kernels of one prime. All words are residues from 0 to q - 1.
pub trait Kernels: Send + Sync {
    fn forward(&self, words: &mut [u64]);
    /// The inverse times N, and times `factor`.
    fn inverse(&self, words: &mut [u64], factor: u64);
    /// Fills `out` with the sum of the terms, whose words begin at place `start` and may be any below 2^50.
    fn sum(&self, terms: &[Term], start: usize, out: &mut [u64]);
    /// Writes `STAGED` words of each source, which are below 2^50, as doubles in the order that `convert` reads.
    fn stage(&self, sources: &[&[u64]], start: usize, staged: &mut [u64]);
    /// Fills `out` with the sum of the staged sources times these centred factors.
    fn convert(&self, staged: &[u64], factors: &[f64], out: &mut [u64]);
}

/// The kernels, if the instruction set has a fused multiply-add. `roots` is the transform of X, whose order they keep.
pub fn kernels(isa: Isa, modulus: Modulus, roots: &[u64]) -> Option<Box<dyn Kernels>> {
    if !modulus.is_narrow() || roots.len() < SMALLEST {
        return None;
    }
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(simd) => Some(Box::new(Vectors::new(simd, modulus, roots))),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => Some(Box::new(Vectors::new(simd, modulus, roots))),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon(simd) => Some(Box::new(Vectors::new(simd, modulus, roots))),
        Isa::Portable(_) => None,
    }
}

#[derive(Clone, Copy)]
struct Field<S: Simd<W>, const W: usize> {
    simd: S,
    prime: u64,
    q: S::V,
    reciprocal: S::V,
    rounder: S::V,
}

impl<S: Simd<W>, const W: usize> Field<S, W> {
    #[inline(always)]
    fn new(simd: S, prime: u64) -> Self {
        let q = prime as f64;
        Self { simd, prime, q: simd.splat(q), reciprocal: simd.splat(1.0 / q), rounder: simd.splat(ROUNDER) }
    }

    /// Takes off the nearest multiple of q, for a quotient of at most 2^51.
    #[inline(always)]
    fn reduce(self, a: S::V) -> S::V {
        let s = self.simd;
        s.neg_mul_add(s.sub(s.mul_add(a, self.reciprocal, self.rounder), self.rounder), self.q, a)
    }

    /// For |ab| of at most 2^51 q. The result is within q/2 + |ab| / 2^52.
    #[inline(always)]
    fn mul(self, a: S::V, b: S::V) -> S::V {
        let (s, high) = (self.simd, self.simd.mul(a, b));
        s.add(self.reduce(high), s.mul_sub(a, b, high))
    }

    #[inline(always)]
    fn load(self, words: [u64; W]) -> S::V {
        self.simd.sub(cast(words.map(|word| word | ROUNDER.to_bits())), self.rounder)
    }

    /// Of a number above -q and below q.
    #[inline(always)]
    fn store(self, a: S::V) -> [u64; W] {
        let words: [u64; W] = cast(self.simd.add(a, self.rounder));
        from_fn(|i| {
            let word = words[i].wrapping_sub(ROUNDER.to_bits());
            word.wrapping_add(self.prime & (word as i64 >> 63) as u64)
        })
    }

    /// The log R stages of Cooley and Tukey. `twiddle(stage, i)` splits part i of a stage. With R = 4 all values stay
    /// within 2.2q, and from those R = 8 multiplies nothing above 3.8q.
    #[inline(always)]
    fn split<const R: usize>(self, mut x: [S::V; R], twiddle: impl Fn(usize, usize) -> S::V) -> [S::V; R] {
        x[0] = self.reduce(x[0]);
        for stage in 0..R.ilog2() as usize {
            let half = R >> (stage + 1);
            for pair in 0..R / 2 {
                let low = pair / half * 2 * half + pair % half;
                let product = self.mul(x[low + half], twiddle(stage, pair / half));
                (x[low], x[low + half]) = (self.simd.add(x[low], product), self.simd.sub(x[low], product));
            }
        }
        x
    }

    /// The inverse stages of Gentleman and Sande. Values come and go within q.
    #[inline(always)]
    fn merge<const R: usize>(self, mut x: [S::V; R], twiddle: impl Fn(usize, usize) -> S::V) -> [S::V; R] {
        for step in 0..R.ilog2() as usize {
            let (half, stage) = (1 << step, R.ilog2() as usize - 1 - step);
            for pair in 0..R / 2 {
                let low = pair / half * 2 * half + pair % half;
                let sum = self.simd.add(x[low], x[low + half]);
                x[low + half] = self.mul(self.simd.sub(x[low], x[low + half]), twiddle(stage, pair / half));
                x[low] = if step == 0 && R > 2 { sum } else { self.reduce(sum) };
            }
        }
        x
    }
}

/// The twiddles of one direction, as centred doubles. Part i of the stage that has m parts is node m + i.
struct Twiddles {
    /// By node, for the stages whose butterflies join whole vectors.
    nodes: Vec<f64>,
    /// For each square of W vectors, W - 1 vectors for the stages within its rows.
    leaves: Vec<f64>,
}

impl Twiddles {
    fn new(by_node: &[f64], lanes: usize) -> Self {
        let rows = by_node.len() / lanes;
        let mut leaves = Vec::with_capacity(by_node.len());
        for first in (rows..2 * rows).step_by(lanes) {
            for inner in 1..lanes {
                let stage = inner.ilog2();
                leaves.extend((first..first + lanes).map(|row| by_node[((row - 1) << stage) + inner]));
            }
        }
        Self { nodes: by_node[..rows].to_vec(), leaves }
    }
}

struct Vectors<S, const W: usize> {
    simd: S,
    modulus: Modulus,
    size: usize,
    forward: Twiddles,
    inverse: Twiddles,
}

impl<S: Simd<W>, const W: usize> Vectors<S, W> {
    fn new(simd: S, modulus: Modulus, roots: &[u64]) -> Self {
        let size = roots.len();
        let mut by_node: Vec<_> = [0].repeat(size / 2).into_iter().chain(roots.iter().copied().step_by(2)).collect();
        for node in (1..size / 2).rev() {
            by_node[node] = modulus.mul(by_node[2 * node], by_node[2 * node]);
        }
        let forward: Vec<_> = by_node.iter().map(|&word| modulus.centred(word) as f64).collect();
        // The inverse of a twiddle is minus its mirror image in the stage.
        let inverse: Vec<_> = (0..size).map(|node| -forward[node ^ ((1 << node.max(1).ilog2()) - 1)]).collect();
        Self { simd, modulus, size, forward: Twiddles::new(&forward, W), inverse: Twiddles::new(&inverse, W) }
    }

    /// Takes log R stages on the part of `node`, between `enter` and `leave`.
    #[inline(always)]
    fn pass<const R: usize, const FORWARD: bool>(
        &self,
        field: Field<S, W>,
        (part, node): (&mut [[u64; W]], usize),
        enter: impl Fn([u64; W]) -> S::V,
        leave: impl Fn(S::V) -> [u64; W],
    ) {
        let nodes = &if FORWARD { &self.forward } else { &self.inverse }.nodes;
        let twiddles: [S::V; R] = from_fn(|i| self.simd.splat(nodes[((node - 1) << i.max(1).ilog2()) + i]));
        let (length, twiddle) = (part.len() / R, |stage: usize, i: usize| twiddles[(1 << stage) + i]);
        let mut pieces = part.chunks_exact_mut(length);
        let pieces: [_; R] = from_fn(|_| &mut pieces.next().expect("a part has R pieces")[..length]);
        for at in 0..length {
            let x: [S::V; R] = from_fn(|i| enter(pieces[i][at]));
            let x = if FORWARD { field.split(x, twiddle) } else { field.merge(x, twiddle) };
            for i in 0..R {
                pieces[i][at] = leave(x[i]);
            }
        }
    }

    /// The pass over the whole ring, which takes one stage or two so as to leave an even number between vectors.
    #[inline(always)]
    fn outer_pass<const FORWARD: bool>(
        &self,
        field: Field<S, W>,
        vectors: &mut [[u64; W]],
        enter: impl Fn([u64; W]) -> S::V,
        leave: impl Fn(S::V) -> [u64; W],
    ) {
        match self.outer_parts() {
            2 => self.pass::<2, FORWARD>(field, (vectors, 1), enter, leave),
            _ => self.pass::<4, FORWARD>(field, (vectors, 1), enter, leave),
        }
    }

    fn outer_parts(&self) -> usize {
        4 >> ((self.size / W).ilog2() % 2)
    }

    /// All stages on the part of `node`. The forward direction ends in words, and the inverse starts from them.
    fn descend<const FORWARD: bool>(&self, part: &mut [[u64; W]], node: usize) {
        let length = part.len();
        if length * W <= CACHED {
            return self.simd.run(
                #[inline(always)]
                || self.cached::<FORWARD>(part, node),
            );
        }
        let pass = |part: &mut [[u64; W]]| {
            self.simd.run(
                #[inline(always)]
                || self.pass::<4, FORWARD>(Field::new(self.simd, self.modulus.value), (part, node), cast, cast),
            )
        };
        if FORWARD {
            pass(part);
        }
        part.chunks_mut(length / 4).zip(4 * node..).for_each(|(part, node)| self.descend::<FORWARD>(part, node));
        if !FORWARD {
            pass(part);
        }
    }

    #[inline(always)]
    fn cached<const FORWARD: bool>(&self, part: &mut [[u64; W]], node: usize) {
        let (field, passes) = (Field::new(self.simd, self.modulus.value), part.len().ilog2() / 2);
        if !FORWARD {
            self.leaves::<FORWARD>(field, part, node);
        }
        for pass in 0..passes {
            let shift = 2 * if FORWARD { pass } else { passes - 1 - pass };
            for piece in part.chunks_exact_mut(part.len() >> shift).zip(node << shift..) {
                self.pass::<4, FORWARD>(field, piece, cast, cast);
            }
        }
        if FORWARD {
            self.leaves::<FORWARD>(field, part, node);
        }
    }

    /// The stages within vectors, on transposed squares.
    #[inline(always)]
    fn leaves<const FORWARD: bool>(&self, field: Field<S, W>, part: &mut [[u64; W]], node: usize) {
        let (simd, first) = (self.simd, (node * part.len() - self.size / W) / W);
        let twiddles = if FORWARD { &self.forward } else { &self.inverse }.leaves.as_chunks::<W>().0;
        for (square, twiddles) in part.as_chunks_mut::<W>().0.iter_mut().zip(twiddles.chunks_exact(W - 1).skip(first)) {
            let twiddle = |stage: usize, i: usize| cast(twiddles[(1 << stage) + i - 1]);
            let mut x: [S::V; W] = [field.q; W];
            for i in 0..W {
                x[i] = if FORWARD { cast(square[i]) } else { field.load(square[i]) };
            }
            x = simd.transpose(x);
            x = simd.transpose(if FORWARD { field.split(x, twiddle) } else { field.merge(x, twiddle) });
            for i in 0..W {
                square[i] = if FORWARD { field.store(field.reduce(x[i])) } else { cast(x[i]) };
            }
        }
    }

    /// Adds the products of a term whose words begin at place `start`.
    #[inline(always)]
    fn accumulate(&self, field: Field<S, W>, (words, weight): Term, start: usize, sums: &mut [S::V; SUMMED]) {
        let (simd, weights) = (self.simd, weight.words());
        let shift = self.size.trailing_zeros() - weights.len().trailing_zeros();
        prefetch(words, SUMMED * W);
        let words = &words.as_chunks::<W>().0[..SUMMED];
        if shift == 0 {
            prefetch(&weights[start..], SUMMED * W);
            let weights = &weights[start..].as_chunks::<W>().0[..SUMMED];
            for i in 0..SUMMED {
                sums[i] = simd.add(sums[i], field.mul(field.load(words[i]), field.load(weights[i])));
            }
        } else if 1 << shift >= SUMMED * W {
            let weight = field.load([weights[start >> shift]; W]);
            for i in 0..SUMMED {
                sums[i] = simd.add(sums[i], field.mul(field.load(words[i]), weight));
            }
        } else {
            for i in 0..SUMMED {
                let weight = field.load([weights[(start + i * W) >> shift]; W]);
                sums[i] = simd.add(sums[i], field.mul(field.load(words[i]), weight));
            }
        }
    }

    /// Adds a few products to sums within q/2. Their high parts add up in one fused chain, and what each step of that
    /// rounds away in another, so that only the total is reduced.
    #[inline(always)]
    fn chain(
        &self,
        field: Field<S, W>,
        sources: &[[[u64; W]; CONVERTED]],
        factors: &[f64],
        sums: &mut [S::V; CONVERTED],
    ) {
        let (s, anchor) = (self.simd, self.simd.splat(ANCHOR));
        let mut high = [anchor; CONVERTED];
        for (source, &factor) in sources.iter().zip(factors) {
            for i in 0..CONVERTED {
                let (x, factor) = (cast(source[i]), s.splat(factor));
                let next = s.mul_add(x, factor, high[i]);
                sums[i] = s.add(sums[i], s.mul_add(x, factor, s.sub(high[i], next)));
                high[i] = next;
            }
        }
        for i in 0..CONVERTED {
            let high = s.sub(high[i], anchor);
            sums[i] =
                field.reduce(s.add(sums[i], s.neg_mul_add(s.round(s.mul(high, field.reciprocal)), field.q, high)));
        }
    }
}

/// Asks for `count` words that lie `AHEAD` of these.
#[inline(always)]
fn prefetch(words: &[u64], count: usize) {
    for line in (AHEAD..AHEAD + count).step_by(8) {
        prefetch_into::<true>(words.as_ptr().wrapping_add(line).cast());
    }
}

impl<S: Simd<W> + Send + Sync, const W: usize> Kernels for Vectors<S, W> {
    fn forward(&self, words: &mut [u64]) {
        let (vectors, parts) = (words.as_chunks_mut::<W>().0, self.outer_parts());
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                self.outer_pass::<true>(field, vectors, |words| field.load(words), cast);
            },
        );
        vectors
            .chunks_mut(self.size / W / parts)
            .zip(parts..)
            .for_each(|(part, node)| self.descend::<true>(part, node));
    }

    fn inverse(&self, words: &mut [u64], factor: u64) {
        let (vectors, parts) = (words.as_chunks_mut::<W>().0, self.outer_parts());
        vectors
            .chunks_mut(self.size / W / parts)
            .zip(parts..)
            .for_each(|(part, node)| self.descend::<false>(part, node));
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                let factor = self.simd.splat(self.modulus.centred(factor) as f64);
                self.outer_pass::<false>(field, vectors, cast, |x| field.store(field.mul(x, factor)));
            },
        );
    }

    fn sum(&self, terms: &[Term], start: usize, out: &mut [u64]) {
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                let blocks = out.as_chunks_mut::<W>().0.as_chunks_mut::<SUMMED>().0;
                for (out, done) in blocks.iter_mut().zip((0..).step_by(SUMMED * W)) {
                    let mut sums = [self.simd.splat(0.0); SUMMED];
                    for terms in terms.chunks(MOST_TERMS) {
                        for &(words, weight) in terms {
                            self.accumulate(field, (&words[done..], weight), start + done, &mut sums);
                        }
                        for sum in &mut sums {
                            *sum = field.reduce(*sum);
                        }
                    }
                    prefetch(out.as_flattened(), SUMMED * W);
                    for i in 0..SUMMED {
                        out[i] = field.store(sums[i]);
                    }
                }
            },
        );
    }

    fn stage(&self, sources: &[&[u64]], start: usize, staged: &mut [u64]) {
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                let staged = staged.as_chunks_mut::<W>().0.as_chunks_mut::<CONVERTED>().0;
                for (number, source) in sources.iter().enumerate() {
                    let source = &source[start..][..STAGED];
                    prefetch(source, STAGED);
                    for (block, words) in source.as_chunks::<W>().0.as_chunks::<CONVERTED>().0.iter().enumerate() {
                        for i in 0..CONVERTED {
                            staged[block * sources.len() + number][i] = cast(field.load(words[i]));
                        }
                    }
                }
            },
        );
    }

    fn convert(&self, staged: &[u64], factors: &[f64], out: &mut [u64]) {
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                let staged = staged.as_chunks::<W>().0.as_chunks::<CONVERTED>().0.chunks_exact(factors.len());
                for (out, sources) in out.as_chunks_mut::<W>().0.as_chunks_mut::<CONVERTED>().0.iter_mut().zip(staged) {
                    let mut sums = [self.simd.splat(0.0); CONVERTED];
                    for (sources, factors) in sources.chunks(CHAINED).zip(factors.chunks(CHAINED)) {
                        self.chain(field, sources, factors, &mut sums);
                    }
                    prefetch(out.as_flattened(), CONVERTED * W);
                    for i in 0..CONVERTED {
                        out[i] = field.store(sums[i]);
                    }
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use lathe_core::{Seed, Word};
    use tfhe_ntt::prime64::Plan;

    use super::*;
    use crate::rns::Weight;

    /// AVX-512's width, on any processor.
    #[derive(Clone, Copy)]
    struct EightLanes;

    macro_rules! lanewise {
        ($($name:ident($($x:ident),*) = $value:expr;)*) => {$(
            fn $name(self, $($x: Self::V),*) -> Self::V {
                from_fn(|i| {
                    $(let $x = $x[i];)*
                    $value
                })
            }
        )*};
    }

    impl Simd<8> for EightLanes {
        type V = [f64; 8];

        lanewise! {
            add(a, b) = a + b;
            sub(a, b) = a - b;
            mul(a, b) = a * b;
            mul_add(a, b, c) = a.mul_add(b, c);
            mul_sub(a, b, c) = a.mul_add(b, -c);
            neg_mul_add(a, b, c) = a.mul_add(-b, c);
            round(a) = a.round_ties_even();
        }
        fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        fn splat(self, x: f64) -> Self::V {
            [x; 8]
        }
        fn transpose(self, rows: [Self::V; 8]) -> [Self::V; 8] {
            from_fn(|i| from_fn(|j| rows[j][i]))
        }
        fn mul_add_words<T: Word>(self, _: Self::V, _: T, _: Self::V) -> Self::V {
            unreachable!("these kernels multiply no words")
        }
    }

    #[test]
    fn vectors_agree_with_integers() {
        for (size, bits) in [(256, 14), (256, 50), (512, 30), (4096, 50), (1 << 14, 49), (1 << 17, 50)] {
            let mut candidates = (1..(1 << bits) / (2 * size as u64)).rev().map(|k| 2 * size as u64 * k + 1);
            let prime = candidates.find(|&value| tfhe_ntt::prime::is_prime64(value)).unwrap();
            let (modulus, plan) = (Modulus::new(prime), Plan::try_new(size, prime).unwrap());
            let (mut roots, mut random) = (vec![0; size], vec![0u64; size]);
            roots[1] = 1;
            plan.fwd(&mut roots);
            Seed::from([7; 32]).stream(0).fill(&mut random);
            let uniform: Vec<_> = random.iter().map(|word| word % prime).collect();
            let extreme: Vec<_> = random.iter().map(|word| word % 2 * (prime - 1)).collect();
            let real = Isa::available().into_iter().filter_map(|isa| kernels(isa, modulus, &roots));
            for kernels in real.chain([Box::new(Vectors::new(EightLanes, modulus, &roots)) as Box<dyn Kernels>]) {
                for words in [&uniform, &extreme, &vec![prime - 1; size]] {
                    let (mut found, mut expected) = (words.clone(), words.clone());
                    kernels.forward(&mut found);
                    plan.fwd(&mut expected);
                    assert!(found == expected, "forward, {size}, {prime}");
                    let (mut found, mut expected) = (words.clone(), words.clone());
                    kernels.inverse(&mut found, prime / 2);
                    plan.inv(&mut expected);
                    assert!(found.iter().zip(expected).all(|(&a, b)| a == modulus.mul(b, prime / 2)), "inverse");
                }
                let wide: Vec<_> = random.iter().map(|word| word >> 14 | 7 << 47).collect();
                let weights = [Weight::All(prime - 1), Weight::Each(&uniform), Weight::Each(&uniform[..size / 8])];
                let terms: Vec<_> =
                    weights.iter().cycle().take(25).map(|&weight| (&wide[size / 2..], weight)).collect();
                for (count, factor) in [(1, 1), (6, prime / 2), (13, prime / 2 + 1), (20, uniform[0])] {
                    let (mut staged, mut found) = (vec![0; count * STAGED], [0; STAGED]);
                    kernels.stage(&vec![&wide[..]; count], STAGED, &mut staged);
                    kernels.convert(&staged, &vec![modulus.centred(factor) as f64; count], &mut found);
                    let expected = wide[STAGED..].iter().map(|&word| modulus.product([word, factor, count as u64]));
                    assert!(found.into_iter().zip(expected).all(|(a, b)| a == b), "conversion, {count}");
                }
                let mut found = vec![0; size / 2];
                kernels.sum(&terms, size / 2, &mut found);
                for (at, found) in (size / 2..).zip(found) {
                    assert_eq!(found, modulus.mul(wide[at], 9 * (prime - 1) + 8 * (uniform[at] + uniform[at / 8])));
                }
            }
        }
    }
}
