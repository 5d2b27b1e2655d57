//! The negacyclic FFT of short polynomials, with one polynomial in each lane of the vectors.
//!
//! A real polynomial modulo X^d + 1 is read as a complex one modulo X^(d/2) - i, whose imaginary parts are the upper
//! half of its coefficients. Each butterfly splits a modulus X^2m - w² into X^m - w and X^m + w.

use std::f64::consts::PI;

use crate::simd::Simd;

pub struct LaneFft {
    /// The root w of each modulus, as its cosine and sine. The two factors of modulus k are 2k and 2k + 1.
    roots: Vec<(f64, f64)>,
}

impl LaneFft {
    pub fn new(degree: usize) -> Self {
        let mut half_turns = vec![0.0, 0.25];
        for k in 2..degree / 2 {
            half_turns.push((half_turns[k / 2] + (k % 2) as f64) / 2.0);
        }
        Self { roots: half_turns.iter().map(|angle| ((PI * angle).cos(), (PI * angle).sin())).collect() }
    }

    /// Replaces coefficients by the real parts of their spectrum, and then the imaginary parts.
    #[inline(always)]
    pub fn forward<const W: usize, S: Simd<W>>(&self, s: S, values: &mut [S::V]) {
        for stage in 0..self.roots.len().ilog2() {
            self.pass(
                s,
                values,
                stage,
                #[inline(always)]
                |[a, b], (cos, sin)| {
                    let re = s.mul_sub(b[0], cos, s.mul(b[1], sin));
                    let im = s.mul_add(b[0], sin, s.mul(b[1], cos));
                    [[s.add(a[0], re), s.add(a[1], im)], [s.sub(a[0], re), s.sub(a[1], im)]]
                },
            );
        }
    }

    /// Undoes [`Self::forward`], but for a factor of half the degree.
    #[inline(always)]
    pub fn inverse<const W: usize, S: Simd<W>>(&self, s: S, values: &mut [S::V]) {
        for stage in (0..self.roots.len().ilog2()).rev() {
            self.pass(
                s,
                values,
                stage,
                #[inline(always)]
                |[a, b], (cos, sin)| {
                    let (re, im) = (s.sub(a[0], b[0]), s.sub(a[1], b[1]));
                    let turned = [s.mul_add(re, cos, s.mul(im, sin)), s.mul_sub(im, cos, s.mul(re, sin))];
                    [[s.add(a[0], b[0]), s.add(a[1], b[1])], turned]
                },
            );
        }
    }

    /// Applies a butterfly, which takes two complex numbers and a root, to every pair of one stage.
    #[inline(always)]
    fn pass<const W: usize, S: Simd<W>>(
        &self,
        s: S,
        values: &mut [S::V],
        stage: u32,
        butterfly: impl Fn([[S::V; 2]; 2], (S::V, S::V)) -> [[S::V; 2]; 2],
    ) {
        let (re, im) = values.split_at_mut(self.roots.len());
        let half = re.len() >> (stage + 1);
        for (group, &(cos, sin)) in self.roots[1 << stage..2 << stage].iter().enumerate() {
            for a in 2 * group * half..(2 * group + 1) * half {
                let b = a + half;
                [[re[a], im[a]], [re[b], im[b]]] =
                    butterfly([[re[a], im[a]], [re[b], im[b]]], (s.splat(cos), s.splat(sin)));
            }
        }
    }
}
