//! Mean square errors under a set's real keys, on the unit torus.

use tfhe::core_crypto::prelude::*;
use tfhe::shortint::atomic_pattern::AtomicPatternServerKey;
use tfhe::shortint::client_key::atomic_pattern::AtomicPatternClientKey;
use tfhe::shortint::server_key::{ModulusSwitchConfiguration, ShortintBootstrappingKey};
use tfhe::shortint::{ClientKey, PBSOrder, ServerKey};

pub struct Noise {
    /// In the result of a bootstrap.
    pub bootstrap: f64,
    /// In what the next blind rotation reads: after the largest norm, the key switch and the modulus switch.
    pub rounding: f64,
}

/// Every coefficient of a rotated table is the result of a bootstrap, so few rotations give many samples.
pub fn measure(client: &ClientKey, server: &ServerKey, rotations: usize, samples: usize) -> Noise {
    let norm = server.max_noise_level.get();
    let scaled = |mut ciphertext: LweCiphertextOwned<u64>| {
        lwe_ciphertext_cleartext_mul_assign(&mut ciphertext, Cleartext(norm));
        ciphertext
    };
    match (&client.atomic_pattern, &server.atomic_pattern) {
        (AtomicPatternClientKey::Standard(secrets), AtomicPatternServerKey::Standard(keys)) => {
            let switched = |large: LweCiphertextOwned<u64>| {
                let key = &keys.key_switching_key;
                let mut small = LweCiphertext::new(0, key.output_lwe_size(), key.ciphertext_modulus());
                keyswitch_lwe_ciphertext(key, &large, &mut small);
                small
            };
            let next_input = |result| match keys.pbs_order {
                PBSOrder::KeyswitchBootstrap => switched(scaled(result)),
                PBSOrder::BootstrapKeyswitch => scaled(switched(result)),
            };
            let (large, small) = (secrets.large_lwe_secret_key(), secrets.small_lwe_secret_key());
            Chain { server, large, small, key: &keys.bootstrapping_key }.measure(next_input, rotations, samples)
        }
        (AtomicPatternClientKey::KeySwitch32(secrets), AtomicPatternServerKey::KeySwitch32(keys)) => {
            let next_input = |result| {
                let key = &keys.key_switching_key;
                let mut small = LweCiphertext::new(0, key.output_lwe_size(), key.ciphertext_modulus());
                keyswitch_lwe_ciphertext_with_scalar_change(key, &scaled(result), &mut small);
                small
            };
            let (large, small) = (secrets.large_lwe_secret_key(), secrets.small_lwe_secret_key());
            Chain { server, large, small, key: &keys.bootstrapping_key }.measure(next_input, rotations, samples)
        }
        _ => unreachable!("both keys come from one set"),
    }
}

struct Chain<'a, Word: UnsignedInteger> {
    server: &'a ServerKey,
    large: LweSecretKeyView<'a, u64>,
    small: LweSecretKeyView<'a, Word>,
    key: &'a ShortintBootstrappingKey<Word>,
}

impl<Word: UnsignedTorus + CastInto<usize>> Chain<'_, Word> {
    fn measure(
        &self,
        next_input: impl Fn(LweCiphertextOwned<u64>) -> LweCiphertextOwned<Word>,
        rotations: usize,
        samples: usize,
    ) -> Noise {
        let ShortintBootstrappingKey::Classic { bsk, modulus_switch_noise_reduction_key: switch } = self.key else {
            unreachable!("Lathe exports no multi-bit sets")
        };
        let (size, modulus) = (bsk.polynomial_size(), self.server.ciphertext_modulus);
        let log_modulus = size.to_blind_rotation_input_modulus_log();
        let table = self.server.generate_lookup_table(|message| message).acc;
        let secret = GlweSecretKey::from_container(self.large.as_ref(), size);
        let each = samples.div_ceil(rotations);

        let mut result = LweCiphertext::new(0, bsk.output_lwe_dimension().to_lwe_size(), modulus);
        let mut seeder = new_seeder();
        result.get_mut_mask().as_mut().fill_with(|| seeder.seed().0 as u64);
        let mut input = next_input(result.clone());
        let (mut bootstrap, mut rounding) = (Vec::new(), Vec::new());
        for _ in 0..rotations {
            let mut rotated = table.clone();
            blind_rotate_assign(&switch.lwe_ciphertext_modulus_switch(&input, log_modulus), &mut rotated, bsk);
            let mut phases = PlaintextList::new(0, PlaintextCount(size.0));
            decrypt_glwe_ciphertext(&secret, &rotated, &mut phases);
            bootstrap.extend(phases.as_ref().iter().map(|&phase| self.error(phase)));
            for index in 0..each {
                extract_lwe_sample_from_glwe_ciphertext(&rotated, &mut result, MonomialDegree(index * size.0 / each));
                input = next_input(result.clone());
                rounding.push(self.error(self.rounded_phase(switch, &input, log_modulus)));
            }
        }
        Noise { bootstrap: mean_square(&bootstrap), rounding: mean_square(&rounding) }
    }

    /// The centred switch subtracts half a place on purpose, to centre the table's boxes. That is not noise.
    fn rounded_phase(
        &self,
        switch: &ModulusSwitchConfiguration<Word>,
        input: &LweCiphertextOwned<Word>,
        log_modulus: CiphertextModulusLog,
    ) -> u64 {
        let rounded = switch.lwe_ciphertext_modulus_switch::<usize, _>(input, log_modulus);
        let product: usize =
            rounded.mask().zip(self.small.as_ref()).filter(|(_, &bit)| bit == Word::ONE).map(|(a, _)| a).sum();
        let half_place = u64::from(matches!(switch, ModulusSwitchConfiguration::CenteredMeanNoiseReduction));
        ((rounded.body().wrapping_sub(product) as u64) << 1 | half_place) << (63 - log_modulus.0)
    }

    /// The distance from a phase to the nearest message.
    fn error(&self, phase: u64) -> f64 {
        let places = 2 * self.server.message_modulus.0 * self.server.carry_modulus.0;
        phase.wrapping_mul(places) as i64 as f64 / 2f64.powi(64) / places as f64
    }
}

fn mean_square(errors: &[f64]) -> f64 {
    errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64
}
