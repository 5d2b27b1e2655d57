//! ChaCha20 (RFC 8439) on vectors, with one block in each 32-bit lane.
//!
//! Most of a key is masks, which are long streams. The crate `chacha20` makes only four blocks at a time, and must
//! shuffle them in every round.

use std::array::from_fn;

use bytemuck::{bytes_of, bytes_of_mut, cast};
use zeroize::Zeroize;

use crate::simd::{Isa, Simd, dispatch};

const BLOCK_BYTES: usize = 64;
const CONSTANTS: &[u8; 16] = b"expand 32-byte k";

/// Writes the start of a key stream, as far as whole vectors of blocks reach, and returns how many bytes that is.
///
/// The state has a 64-bit block counter and a 64-bit nonce, as in Bernstein's original.
pub fn fill_start(isa: Isa, key: &[u8; 32], nonce: u64, bytes: &mut [u8]) -> usize {
    dispatch!(isa, |s| fill(s, key, nonce, bytes))
}

#[inline(always)]
fn fill<const W: usize, S: Simd<W>>(s: S, key: &[u8; 32], nonce: u64, bytes: &mut [u8]) -> usize {
    let mut words = [0u32; 16];
    bytes_of_mut(&mut words)[..16].copy_from_slice(CONSTANTS);
    bytes_of_mut(&mut words)[16..48].copy_from_slice(key);
    bytes_of_mut(&mut words)[56..].copy_from_slice(&nonce.to_le_bytes());
    let mut start: [S::V; 16] = words.map(|word| cast([[u32::from_le(word); 2]; W]));
    words.zeroize();
    for (first, blocks) in (0..).step_by(2 * W).zip(bytes.chunks_exact_mut(2 * W * BLOCK_BYTES)) {
        // In this order, `interleave_halves` puts the first W blocks in one vector and the next W in the other.
        let counters: [[u64; 2]; W] = from_fn(|i| from_fn(|half| first + (i / 2 * 2 + i % 2 * W + half) as u64));
        start[12] = cast(counters.map(|pair| pair.map(|counter| counter as u32)));
        start[13] = cast(counters.map(|pair| pair.map(|counter| (counter >> 32) as u32)));
        let mut x = start;
        for _ in 0..10 {
            round(s, &mut x, 0);
            round(s, &mut x, 1);
        }
        for i in 0..16 {
            x[i] = s.add_halves(x[i], start[i]);
        }
        write_blocks(s, &x, blocks);
    }
    bytemuck::cast_slice_mut::<_, u64>(&mut start).zeroize();
    bytes.len() - bytes.len() % (2 * W * BLOCK_BYTES)
}

/// Does four quarter rounds: on the columns if `slope` is 0, and on the diagonals if it is 1.
#[inline(always)]
fn round<const W: usize, S: Simd<W>>(s: S, x: &mut [S::V; 16], slope: usize) {
    for column in 0..4 {
        let [a, b, c, d] = from_fn(|row| 4 * row + (column + slope * row) % 4);
        for (sum, term, mixed, bits) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
            x[sum] = s.add_halves(x[sum], x[term]);
            x[mixed] = s.xor_rotate_halves(x[mixed], x[sum], bits);
        }
    }
}

/// Transposes vectors of one word of every block into consecutive blocks.
#[inline(always)]
fn write_blocks<const W: usize, S: Simd<W>>(s: S, x: &[S::V; 16], blocks: &mut [u8]) {
    const { assert!(cfg!(target_endian = "little")) };
    for part in 0..8 / W {
        let mut squares = [[x[0]; W]; 2];
        for i in 0..W {
            [squares[0][i], squares[1][i]] = s.interleave_halves(x[2 * (part * W + i)], x[2 * (part * W + i) + 1]);
        }
        for half in 0..2 {
            let square = s.transpose(squares[half]);
            for i in 0..W {
                blocks[(half * W + i) * BLOCK_BYTES + part * 8 * W..][..8 * W].copy_from_slice(bytes_of(&square[i]));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use chacha20::ChaCha20Rng;
    use chacha20::rand_core::{Rng, SeedableRng};

    use super::*;
    use crate::Seed;

    const KEY: [u8; 32] = *b"thirty-two bytes, all told, here";

    fn expected(nonce: u64) -> Vec<u8> {
        let (mut generator, mut bytes) = (ChaCha20Rng::from_seed(KEY), vec![0; 1 << 15]);
        generator.set_stream(nonce);
        generator.fill_bytes(&mut bytes);
        bytes
    }

    #[test]
    fn every_instruction_set_gives_the_stream_of_the_crate() {
        for (isa, nonce) in Isa::available().into_iter().flat_map(|isa| [(isa, 0), (isa, 0xfedc_ba98_7654_3210)]) {
            let mut found = vec![0; 20_001];
            let done = fill_start(isa, &KEY, nonce, &mut found[1..]);
            assert!(done > 19_000 && found[1..][..done] == expected(nonce)[..done], "{}", isa.name());
        }
    }

    #[test]
    fn a_stream_goes_on_where_it_stopped() {
        for first in [0, 1, 64, 127, 128, 256, 257, 512, 1000, 2048] {
            let (mut stream, mut words) = (Seed::from(KEY).stream(9), vec![0u32; 8192]);
            let (start, rest) = words.split_at_mut(first);
            stream.fill(start);
            rest.chunks_mut(2048).for_each(|words| stream.fill(words));
            assert!(bytemuck::cast_slice::<_, u8>(&words) == expected(9), "{first}");
        }
    }
}
