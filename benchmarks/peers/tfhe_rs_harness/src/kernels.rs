//! The crate's kernels on keys of random words, which take as long as real ones.

use std::hint::black_box;

use tfhe::core_crypto::prelude::*;

use crate::timing::Task;

fn scramble<Word: CastFrom<u64>>(words: &mut [Word]) {
    let mut state = 1u64;
    words.fill_with(|| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        Word::cast_from(state ^ (state >> 32))
    });
}

fn random_ciphertext(dimension: usize) -> LweCiphertextOwned<u64> {
    let mut ciphertext = LweCiphertext::new(0, LweSize(dimension + 1), CiphertextModulus::new_native());
    scramble(ciphertext.as_mut());
    ciphertext
}

pub fn rotation([n, k, size, level]: [usize; 4]) -> Task {
    let (glwe, size, modulus) = (GlweSize(k + 1), PolynomialSize(size), CiphertextModulus::new_native());
    let (base, level) = (DecompositionBaseLog(10), DecompositionLevelCount(level));
    let mut standard = LweBootstrapKey::new(0u64, glwe, size, base, level, LweDimension(n), modulus);
    scramble(standard.as_mut());
    let mut key = FourierLweBootstrapKey::new(LweDimension(n), glwe, size, base, level);
    convert_standard_lwe_bootstrap_key_to_fourier(&standard, &mut key);

    let mut table = GlweCiphertext::new(0u64, glwe, size, modulus);
    scramble(table.as_mut());
    let input = lwe_ciphertext_modulus_switch(random_ciphertext(n), size.to_blind_rotation_input_modulus_log());
    let (fft, mut buffers) = (Fft::new(size), ComputationBuffers::new());
    buffers.resize(
        blind_rotate_assign_mem_optimized_requirement::<u64>(glwe, size, fft.as_view()).unaligned_bytes_required(),
    );
    Box::new(move || {
        blind_rotate_assign_mem_optimized(&input, black_box(&mut table), &key, fft.as_view(), buffers.stack())
    })
}

pub fn switch([dimension, n, level, word]: [usize; 4]) -> Task {
    fn parts<Word: UnsignedInteger + CastFrom<u64>>(
        [dimension, n, level]: [usize; 3],
    ) -> (LweKeyswitchKeyOwned<Word>, LweCiphertextOwned<Word>) {
        let (base, level, modulus) =
            (DecompositionBaseLog(3), DecompositionLevelCount(level), CiphertextModulus::new_native());
        let mut key = LweKeyswitchKey::new(Word::ZERO, base, level, LweDimension(dimension), LweDimension(n), modulus);
        scramble(key.as_mut());
        (key, LweCiphertext::new(Word::ZERO, LweSize(n + 1), modulus))
    }
    let input = random_ciphertext(dimension);
    if word == 32 {
        let (key, mut output) = parts::<u32>([dimension, n, level]);
        Box::new(move || keyswitch_lwe_ciphertext_with_scalar_change(&key, &input, black_box(&mut output)))
    } else {
        let (key, mut output) = parts::<u64>([dimension, n, level]);
        Box::new(move || keyswitch_lwe_ciphertext(&key, &input, black_box(&mut output)))
    }
}

/// Multiplies a ciphertext by a weight and adds it to another, `count` times.
pub fn additions([dimension, count]: [usize; 2]) -> Task {
    let (mut sum, mut term) = (random_ciphertext(dimension), random_ciphertext(dimension));
    Box::new(move || {
        for _ in 0..count {
            lwe_ciphertext_cleartext_mul_assign(&mut term, Cleartext(black_box(3)));
            lwe_ciphertext_add_assign(black_box(&mut sum), &term);
        }
    })
}
