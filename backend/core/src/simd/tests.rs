use std::array::from_fn;

use bytemuck::{cast, cast_slice};

use super::*;
use crate::Seed;

/// The noise model needs rounding to nearest, and BGV's kernels need products that are rounded only once.
#[test]
fn each_lane_computes_what_a_scalar_does() {
    for isa in Isa::available() {
        let fused = !matches!(isa, Isa::Portable(_) | Isa::EightLanes(_));
        dispatch!(isa, |simd| check_arithmetic(simd, fused));
        dispatch!(isa, |simd| check_words::<u32, _>(simd));
        dispatch!(isa, |simd| check_words::<u64, _>(simd));
        dispatch!(isa, |simd| check_transpose(simd));
    }
}

fn random<const W: usize>(row: usize) -> [[u64; W]; 3] {
    let mut words = [[0; W]; 3];
    Seed::from([5; 32]).stream(row).fill(words.as_flattened_mut());
    words
}

fn check_arithmetic<const W: usize>(simd: impl Simd<W>, fused: bool) {
    let mul_add = |a: f64, b: f64, c: f64| if fused { a.mul_add(b, c) } else { a * b + c };
    // The rows range from small multiples of a half, of which many are ties, to numbers without a fraction.
    for row in 0..640 {
        let [a, b, c] = random::<W>(row).map(|words| words.map(|word| (word as i64 >> (row % 64)) as f64 / 2.0));
        let [x, y, z] = [a, b, c].map(|values| simd.load(&values));
        let check = |name: &str, found, expected: &dyn Fn(usize) -> f64| {
            assert_eq!(cast::<_, [f64; W]>(found), from_fn(expected), "{name} of {a:?}, {b:?} and {c:?}");
        };
        check("splat", simd.splat(a[0]), &|_| a[0]);
        check("add", simd.add(x, y), &|i| a[i] + b[i]);
        check("sub", simd.sub(x, y), &|i| a[i] - b[i]);
        check("mul", simd.mul(x, y), &|i| a[i] * b[i]);
        check("mul_add", simd.mul_add(x, y, z), &|i| mul_add(a[i], b[i], c[i]));
        check("mul_sub", simd.mul_sub(x, y, z), &|i| mul_add(a[i], b[i], -c[i]));
        check("neg_mul_add", simd.neg_mul_add(x, y, z), &|i| mul_add(-a[i], b[i], c[i]));
        check("a product's error", simd.mul_sub(x, y, simd.mul(x, y)), &|i| mul_add(a[i], b[i], -a[i] * b[i]));
        check("round", simd.round(x), &|i| a[i].round_ties_even());
        check("fraction", simd.fraction(x), &|i| a[i] - a[i].round_ties_even());
    }
}

fn check_words<T: Word, const W: usize>(simd: impl Simd<W>) {
    for row in 0..100 {
        let [a, b, c] = random::<W>(row);
        let factor = T::from_low_bits(b[0]);
        let found = [simd.mul_add_words(cast(a), factor, cast(c))];
        let [found, a, c]: [&[T]; 3] = [cast_slice(&found), cast_slice(&a), cast_slice(&c)];
        assert!((0..found.len()).all(|i| found[i].low_bits() == c[i].mul_add(a[i], factor).low_bits()));
    }
}

fn check_transpose<const W: usize>(simd: impl Simd<W>) {
    let columns = simd.transpose(from_fn(|row| simd.load(&from_fn(|column| (row * W + column) as f64))));
    assert_eq!(columns.map(cast::<_, [f64; W]>), from_fn(|column| from_fn(|row| (row * W + column) as f64)));
}
