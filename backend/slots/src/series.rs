//! The coefficients of the exponential and of tables.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

/// Far more than any degree, so that no term that matters aliases.
const NODES: usize = 512;
pub const TURN: f64 = (1u128 << 64) as f64;

/// The Chebyshev series of exp(i × frequency × x), cut off after `degree`.
pub fn exponential(frequency: f64, degree: usize) -> Vec<Complex64> {
    let cosine = |multiple: usize| (PI * (multiple % (4 * NODES)) as f64 / (2 * NODES) as f64).cos();
    let term = |k: usize, odd: usize| Complex64::cis(frequency * cosine(odd)) * cosine(k * odd);
    let mean = |k| (0..NODES).map(|node| term(k, 2 * node + 1)).sum::<Complex64>() / NODES as f64;
    (0..=degree).map(|k| mean(k) * if k == 0 { 1.0 } else { 2.0 }).collect()
}

/// A table of p entries as `centre` + 2 Re P(z). At z = exp(2πi m/p) that is entry m, and its first `order`
/// derivatives along the circle are 0.
pub struct Series {
    pub coefficients: Vec<Complex64>,
    pub centre: u64,
}

impl Series {
    /// Each frequency of the table is spread over its `order` + 1 aliases that are nearest to 0, with the weights by
    /// which Lagrange would interpolate from them to 0. The order is odd.
    pub fn new(entries: &[u64], order: u32) -> Self {
        let (p, aliases) = (entries.len(), order.div_ceil(2) as i32);
        let offsets: Vec<_> = entries.iter().map(|entry| entry.wrapping_sub(entries[0]) as i64).collect();
        let (least, most) = offsets.iter().fold((0, 0), |(least, most), &offset| (offset.min(least), offset.max(most)));
        let middle = i64::midpoint(least, most);
        let values: Vec<_> =
            offsets.iter().map(|&offset| (i128::from(offset) - i128::from(middle)) as f64 / TURN).collect();
        let roots: Vec<_> = (0..p).map(|j| Complex64::cis(-TAU * j as f64 / p as f64)).collect();
        let coefficient = |k: usize| {
            let spectrum: Complex64 = values.iter().enumerate().map(|(m, value)| roots[k * m % p] * value).sum();
            let others = (-aliases..aliases).map(|j| j - (k / p) as i32).filter(|&j| j != 0);
            let weight: f64 = others.map(|j| 1.0 + k as f64 / p as f64 / f64::from(j)).product();
            spectrum * weight / if k == 0 { 2 * p } else { p } as f64
        };
        let coefficients = (0..aliases as usize * p).map(coefficient).collect();
        Self { coefficients, centre: entries[0].wrapping_add(middle as u64) }
    }
}
