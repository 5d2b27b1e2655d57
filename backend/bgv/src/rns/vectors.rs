//! Transforms, sums and base conversions modulo a prime below 2^50, on vectors of doubles.

use std::array::from_fn;

use bytemuck::cast;
use lathe_core::{Isa, Simd, prefetch_into};

use super::field::{Field, lockstep, unrolled};
use super::modulus::{Modulus, Term};

/// A transform of at most so many words is done stage by stage, in the first-level cache.
const CACHED: usize = 2048;
/// The groups of vectors that go through the last stages together.
const JOINED: usize = 2;
/// The vectors of a sum that are accumulated together, in registers.
const SUMMED: usize = 4;
/// The words of each source that a conversion holds in the first-level cache.
pub const STAGED: usize = 128;
/// How far ahead a sum asks for its words.
const AHEAD: usize = 128;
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
    /// Fills `out` with the sum of the staged sources times these centred factors. Meanwhile it asks for as many
    /// words of each `upcoming` source, so that staging does not wait for memory.
    fn convert(&self, staged: &[u64], factors: &[f64], upcoming: &[&[u64]], out: &mut [u64]);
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

    fn twiddles<const FORWARD: bool>(&self) -> &Twiddles {
        if FORWARD { &self.forward } else { &self.inverse }
    }

    /// Takes one stage or two, for R = 2 or 4, on the part of `node`, between `enter` and `leave`.
    #[inline(always)]
    fn pass<const R: usize, const FORWARD: bool>(
        &self,
        field: Field<S, W>,
        (part, node): (&mut [[u64; W]], usize),
        enter: impl Fn([[u64; W]; 1]) -> [S::V; 1],
        leave: impl Fn([S::V; 1]) -> [[u64; W]; 1],
    ) {
        let nodes = &self.twiddles::<FORWARD>().nodes;
        let twiddles = lockstep(|i| [self.simd.splat(nodes[((node - 1) << i.max(1).ilog2()) + i])]);
        let (length, mut rest) = (part.len() / R, part.as_chunks_mut::<1>().0);
        let pieces: [_; R] = from_fn(|_| rest.split_off_mut(..length).expect("a part has R pieces"));
        macro_rules! begin {
            ($at:expr) => {
                field.step::<R, 1, FORWARD>(
                    lockstep(
                        #[inline(always)]
                        |i| enter(pieces[i][$at]),
                    ),
                    0,
                    twiddles,
                )
            };
        }
        macro_rules! end {
            ($at:expr, $begun:expr) => {
                let x = if R > 2 { field.step::<R, 1, FORWARD>($begun, 1, twiddles) } else { $begun };
                unrolled!(for i in R => {
                    pieces[i][$at] = leave(x[i]);
                });
            };
        }
        // Each butterfly begins before the last one ends, so that a step never waits for the one just before it.
        let mut begun = begin!(0);
        for at in 1..length {
            let next = begin!(at);
            end!(at - 1, begun);
            begun = next;
        }
        end!(length - 1, begun);
    }

    /// The pass over the whole ring, which takes one stage or two so as to leave an even number between vectors.
    #[inline(always)]
    fn outer_pass<const FORWARD: bool>(
        &self,
        field: Field<S, W>,
        vectors: &mut [[u64; W]],
        enter: impl Fn([[u64; W]; 1]) -> [S::V; 1],
        leave: impl Fn([S::V; 1]) -> [[u64; W]; 1],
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
        let (field, passes) = (Field::new(self.simd, self.modulus.value), part.len().ilog2() / 2 - 1);
        if !FORWARD {
            self.leaves::<FORWARD>(field, part, node);
            self.twigs::<FORWARD>(field, part, node);
        }
        for pass in 0..passes {
            let shift = 2 * if FORWARD { pass } else { passes - 1 - pass };
            let length = part.len() >> shift;
            for piece in 0..1 << shift {
                self.pass::<4, FORWARD>(
                    field,
                    (&mut part[piece * length..][..length], (node << shift) + piece),
                    cast,
                    cast,
                );
            }
        }
        if FORWARD {
            self.twigs::<FORWARD>(field, part, node);
            self.leaves::<FORWARD>(field, part, node);
        }
    }

    /// The two stages within each run of four vectors.
    #[inline(always)]
    fn twigs<const FORWARD: bool>(&self, field: Field<S, W>, part: &mut [[u64; W]], node: usize) {
        let (nodes, first) = (&self.twiddles::<FORWARD>().nodes, node * part.len() / 4);
        let twiddles = nodes[first..].as_chunks::<JOINED>().0.iter();
        let twiddles = twiddles.zip(nodes[2 * first..].as_chunks::<2>().0.as_chunks::<JOINED>().0);
        for (runs, (upper, lower)) in part.as_chunks_mut::<4>().0.as_chunks_mut::<JOINED>().0.iter_mut().zip(twiddles) {
            let x = field.steps::<4, JOINED, FORWARD>(
                lockstep(|i| lockstep(|run| cast(runs[run][i]))),
                lockstep(|i| lockstep(|run| self.simd.splat(if i < 2 { upper[run] } else { lower[run][i - 2] }))),
            );
            *runs = lockstep(|run| lockstep(|i| cast(x[i][run])));
        }
    }

    /// The stages within vectors, on transposed squares.
    #[inline(always)]
    fn leaves<const FORWARD: bool>(&self, field: Field<S, W>, part: &mut [[u64; W]], node: usize) {
        let first = (node * part.len() - self.size / W) / W * (W - 1);
        let twiddles = self.twiddles::<FORWARD>().leaves.as_chunks::<W>().0[first..].chunks_exact(JOINED * (W - 1));
        for (squares, twiddles) in part.as_chunks_mut::<W>().0.as_chunks_mut::<JOINED>().0.iter_mut().zip(twiddles) {
            let columns: [_; JOINED] = lockstep(
                #[inline(always)]
                |square| self.simd.transpose(if FORWARD { cast(squares[square]) } else { field.load(squares[square]) }),
            );
            let x = field.steps::<W, JOINED, FORWARD>(
                lockstep(|i| lockstep(|square| columns[square][i])),
                lockstep(|i| lockstep(|square| cast(twiddles[square * (W - 1) + i.max(1) - 1]))),
            );
            unrolled!(for square in JOINED => {
                let rows = self.simd.transpose(lockstep(|i| x[i][square]));
                squares[square] = if FORWARD { field.store(field.reduce(rows)) } else { cast(rows) };
            });
        }
    }
}

/// A term of a sum, from the place where the sum starts.
struct Addend<'a, const W: usize> {
    words: &'a [[[u64; W]; SUMMED]],
    weights: &'a [u64],
    /// Log2 of the places that share a weight.
    shift: u32,
}

impl<const W: usize> Addend<'_, W> {
    /// The weights of the block that begins at a place of the ring.
    #[inline(always)]
    fn weights<S: Simd<W>>(&self, field: Field<S, W>, place: usize) -> [S::V; SUMMED] {
        if self.shift == 0 {
            let weights = &self.weights[place..place + SUMMED * W];
            prefetch(weights, AHEAD, SUMMED * W);
            field.load(weights.as_chunks::<W>().0.as_chunks().0[0])
        } else if self.shift >= (SUMMED * W).ilog2() {
            [field.load([[self.weights[place >> self.shift]; W]])[0]; SUMMED]
        } else {
            field.load(lockstep(|i| [self.weights[(place + i * W) >> self.shift]; W]))
        }
    }
}

/// Asks for `count` words that lie `ahead` of these.
#[inline(always)]
fn prefetch(words: &[u64], ahead: usize, count: usize) {
    for line in (0..count).step_by(8) {
        prefetch_into::<true>(words.as_ptr().wrapping_add(ahead + line).cast());
    }
}

impl<S: Simd<W> + Send + Sync, const W: usize> Kernels for Vectors<S, W> {
    fn forward(&self, words: &mut [u64]) {
        let (vectors, parts) = (words.as_chunks_mut::<W>().0, self.outer_parts());
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                self.outer_pass::<true>(
                    field,
                    vectors,
                    #[inline(always)]
                    |words| field.load(words),
                    cast,
                );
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
                let factor = [self.simd.splat(self.modulus.centred(factor) as f64); 1];
                self.outer_pass::<false>(
                    field,
                    vectors,
                    cast,
                    #[inline(always)]
                    |x| field.store(field.mul(x, factor)),
                );
            },
        );
    }

    fn sum(&self, terms: &[Term], start: usize, out: &mut [u64]) {
        let addends = Vec::from_iter(terms.iter().map(|(words, weight)| Addend {
            words: words.as_chunks::<W>().0.as_chunks().0,
            weights: weight.words(),
            shift: self.size.ilog2() - weight.words().len().ilog2(),
        }));
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                for (block, out) in out.as_chunks_mut::<W>().0.as_chunks_mut::<SUMMED>().0.iter_mut().enumerate() {
                    let mut sums = [self.simd.splat(0.0); SUMMED];
                    for addends in addends.chunks(field.chained) {
                        let mut chain = field.chain(sums);
                        for addend in addends {
                            prefetch(addend.words[block].as_flattened(), AHEAD, SUMMED * W);
                            chain.add(
                                field.load(addend.words[block]),
                                addend.weights(field, start + block * SUMMED * W),
                            );
                        }
                        sums = chain.total();
                    }
                    prefetch(out.as_flattened(), AHEAD, SUMMED * W);
                    *out = field.store(sums);
                }
            },
        );
    }

    fn stage(&self, sources: &[&[u64]], start: usize, staged: &mut [u64]) {
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                let staged = staged.as_chunks_mut::<W>().0.as_chunks_mut::<SUMMED>().0;
                for (number, source) in sources.iter().enumerate() {
                    let source = &source[start..][..STAGED];
                    for (block, &words) in source.as_chunks::<W>().0.as_chunks::<SUMMED>().0.iter().enumerate() {
                        staged[block * sources.len() + number] = cast(field.load(words));
                    }
                }
            },
        );
    }

    fn convert(&self, staged: &[u64], factors: &[f64], upcoming: &[&[u64]], out: &mut [u64]) {
        self.simd.run(
            #[inline(always)]
            || {
                let field = Field::new(self.simd, self.modulus.value);
                let staged = staged.as_chunks::<W>().0.as_chunks::<SUMMED>().0;
                let (chained, blocks) = (field.chained * 3 / 2, out.as_chunks_mut::<W>().0.as_chunks_mut::<SUMMED>().0);
                for (block, out) in blocks.iter_mut().enumerate() {
                    let (mut sums, mut sources) = ([self.simd.splat(0.0); SUMMED], &staged[block * factors.len()..]);
                    for source in upcoming {
                        prefetch(source, block * SUMMED * W, SUMMED * W);
                    }
                    for factors in factors.chunks(chained) {
                        let mut chain = field.chain(sums);
                        for (&source, &factor) in sources.iter().zip(factors) {
                            chain.add(cast(source), [self.simd.splat(factor); SUMMED]);
                        }
                        (sums, sources) = (chain.total(), &sources[factors.len()..]);
                    }
                    prefetch(out.as_flattened(), AHEAD, SUMMED * W);
                    *out = field.store(sums);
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
        for (size, bits) in
            [(256, 14), (256, 50), (512, 30), (1024, 46), (2048, 48), (4096, 50), (1 << 14, 49), (1 << 17, 50)]
        {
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
                for (count, factor) in [(1, 1), (6, prime / 2), (13, prime / 2 + 1), (20, uniform[0]), (49, prime / 2)]
                {
                    let (mut staged, mut found) = (vec![0; count * STAGED], [0; STAGED]);
                    kernels.stage(&vec![&wide[..]; count], STAGED, &mut staged);
                    kernels.convert(&staged, &vec![modulus.centred(factor) as f64; count], &[], &mut found);
                    let expected = wide[STAGED..].iter().map(|&word| modulus.product([word, factor, count as u64]));
                    assert!(found.into_iter().zip(expected).all(|(a, b)| a == b), "conversion, {count}");
                }
                let (mut found, largest) = (vec![0; size / 2], vec![(1 << 50) - 1; size]);
                kernels.sum(&[(&largest[..], weights[0]); 33], 0, &mut found[..STAGED]);
                assert_eq!(found[0], modulus.product([largest[0], prime - 1, 33]));
                kernels.sum(&terms, size / 2, &mut found);
                for (at, found) in (size / 2..).zip(found) {
                    assert_eq!(found, modulus.mul(wide[at], 9 * (prime - 1) + 8 * (uniform[at] + uniform[at / 8])));
                }
            }
        }
    }
}
