//! LWE ciphertexts on a smaller modulus, with their words packed bit against bit.

use rayon::prelude::*;

use crate::error::ensure;
use crate::{Context, Lwes, Result, memory};

/// The 64-bit words that one ciphertext is packed in.
fn packed_words(dimension: usize, bits: usize) -> Result<usize> {
    ensure!((1..64).contains(&bits), "a compressed word has 1 to 63 bits, not {bits}");
    ensure!(dimension <= 1 << 21, "the dimension {dimension} passes the limit of 2^21");
    Ok(((dimension + 1) * bits).div_ceil(64))
}

/// Rounds each word to its top `bits`, and packs those from the lowest bit up. If `centered`, the body first takes
/// half of what the mask has moved, so that each rounding error meets s - 1/2 rather than s.
pub fn compress(context: &Context, inputs: &Lwes, bits: usize, centered: bool) -> Result<Vec<u64>> {
    let width = packed_words(inputs.dimension, bits)?;
    let (mut output, dropped) = (memory::zeros(&[inputs.rows.len(), width])?, 64 - bits);
    let pack = |(packed, lwe): (&mut [u64], &&[u64])| {
        let mut drift = 0i128;
        for (index, &word) in lwe.iter().enumerate() {
            let word = if centered && index == inputs.dimension { word.wrapping_add((drift / 2) as u64) } else { word };
            let (kept, at) = (word.wrapping_add(1 << (dropped - 1)) >> dropped, index * bits);
            drift += i128::from((kept << dropped).wrapping_sub(word) as i64);
            packed[at / 64] |= kept << (at % 64);
            if at % 64 > dropped {
                packed[at / 64 + 1] = kept >> (64 - at % 64);
            }
        }
    };
    context.pool().install(|| output.par_chunks_mut(width).zip(&inputs.rows).for_each(pack));
    Ok(output)
}

/// The same ciphertexts modulo 2^64.
pub fn decompress(context: &Context, packed: &[u64], dimension: usize, bits: usize) -> Result<Vec<u64>> {
    let width = packed_words(dimension, bits)?;
    ensure!(packed.len().is_multiple_of(width), "an array does not hold whole ciphertexts of {width} words");
    let mut output = memory::zeros(&[packed.len() / width, dimension + 1])?;
    let unpack = |(lwe, packed): (&mut [u64], &[u64])| {
        for (word, at) in lwe.iter_mut().zip((0..).step_by(bits)) {
            let pair = u128::from(packed[at / 64]) | u128::from(packed.get(at / 64 + 1).copied().unwrap_or(0)) << 64;
            *word = ((pair >> (at % 64)) as u64) << (64 - bits);
        }
    };
    context.pool().install(|| output.par_chunks_mut(dimension + 1).zip(packed.par_chunks(width)).for_each(unpack));
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Isa, Seed};

    #[test]
    fn every_width_keeps_the_nearest_mask() {
        let context = Context::new(1, Isa::available()[0]).unwrap();
        let mut words = vec![0u64; 3 * 71];
        Seed::from([5; 32]).stream(0).fill(&mut words);
        words[..3].copy_from_slice(&[u64::MAX, 0, 1 << 63]);
        for bits in 1..64 {
            let packed = compress(&context, &Lwes::new(70, &[&words]).unwrap(), bits, true).unwrap();
            assert_eq!(packed.len(), 3 * (71 * bits).div_ceil(64));
            let found = decompress(&context, &packed, 70, bits).unwrap();
            for (found, lwe) in found.chunks(71).zip(words.chunks(71)) {
                let moved: Vec<i64> = found.iter().zip(lwe).map(|(a, b)| a.wrapping_sub(*b) as i64).collect();
                let expected = (moved[..70].iter().map(|&x| i128::from(x)).sum::<i128>() / 2) as i64;
                let errors = moved[..70].iter().copied().chain([moved[70].wrapping_sub(expected)]);
                assert!(errors.map(i64::unsigned_abs).all(|error| error <= 1 << (63 - bits)), "{bits} bits");
            }
        }
    }
}
