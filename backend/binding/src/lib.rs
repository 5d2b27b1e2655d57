//! `lathe.backend._native`: arrays in, arrays out. `_native.pyi` describes it.

mod bgv;
mod client;
mod evaluation;
mod key_sets;
mod keys;
mod machine;
mod operations;
mod records;
mod slots_kernel;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::bgv::{BgvCiphertext, BgvKey, BgvScheme, BgvSecret};
    #[pymodule_export]
    use crate::client::Client;
    #[pymodule_export]
    use crate::evaluation::{Program, Run};
    #[pymodule_export]
    use crate::key_sets::{EvaluationKeys, Keys, PublicKeys, SecretKeys};
    #[pymodule_export]
    use crate::keys::{Key, KeySpec, SecretKey};
    #[pymodule_export]
    use crate::machine::{Machine, instruction_sets};
    #[pymodule_export]
    use crate::operations::{
        GgswBatch, bootstrap, circuit_bootstrap, expand, key_switch, linear_map, pack, rounded_phases, vertical_packing,
    };
    #[pymodule_export]
    use crate::records::check_ciphertexts;
    #[pymodule_export]
    use crate::slots_kernel::SlotsKernel;
}
