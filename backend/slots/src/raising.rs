//! From GLWE ciphertexts to one ciphertext of the large ring, modulo all primes.
//!
//! Coefficient c of ciphertext j, of r, becomes coefficient c r + j of the subring of slots. The result is under the GLWE
//! key in X^(N/n), with n the GLWE polynomial size. Read as real numbers, its phases are the old ones plus whole turns.
//! These are few, because that key is short (Ma, Huang, Wang and Wang, ePrint 2025/1594).

use lathe_core::Ring;

use crate::Parameters;
use crate::series::TURN;

/// Where a coefficient of one of the ciphertexts lies in the large ring.
pub fn place(parameters: &Parameters, ring: Ring, glwe: usize, coefficient: usize) -> usize {
    coefficient * (parameters.ring_size / ring.size()) + glwe * (parameters.ring_size / parameters.slots)
}

/// The masks and then the body, in turns times `scale`. Each word is first shifted left by `shift` bits.
///
/// A body gets the whole turns that bring it nearest to half the masks' sum. The phase is then at most 1/2, plus the
/// masks times s - 1/2, which has half the deviation that s would give.
pub fn raised(parameters: &Parameters, ring: Ring, glwes: &[u64], shift: u32, scale: f64) -> Vec<Vec<i64>> {
    let mut polynomials = vec![vec![0; parameters.ring_size]; ring.rank() + 1];
    let turns = |word: u64| (word << shift) as i64 as f64 / TURN;
    for (number, glwe) in glwes.chunks(ring.words()).enumerate() {
        let (masks, body) = glwe.split_at(ring.dimension());
        let mut half_sum = -masks.iter().map(|&word| turns(word)).sum::<f64>() / 2.0;
        for (coefficient, &body) in body.iter().enumerate() {
            let at = place(parameters, ring, number, coefficient);
            for (polynomial, mask) in polynomials.iter_mut().zip(masks.chunks(ring.size())) {
                half_sum += turns(mask[coefficient]);
                polynomial[at] = (turns(mask[coefficient]) * scale).round() as i64;
            }
            let whole = (half_sum - turns(body)).round();
            polynomials[ring.rank()][at] = ((turns(body) + whole) * scale).round() as i64;
        }
    }
    polynomials
}
