//! `lathe.backend._native`: arrays in, arrays out. `_native.pyi` describes it.

mod bgv;
mod evaluation;
mod keys;
mod machine;
mod operations;
mod packed;
mod slots;
mod slots_kernel;
mod travel;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::bgv::{BgvCiphertext, BgvKey, BgvScheme, BgvSecret};
    #[pymodule_export]
    use crate::evaluation::{Keys, Program, Run};
    #[pymodule_export]
    use crate::keys::{Key, KeySpec, SecretKey};
    #[pymodule_export]
    use crate::machine::{Machine, instruction_sets};
    #[pymodule_export]
    use crate::operations::{
        GgswBatch, bootstrap, circuit_bootstrap, expand, key_switch, linear_map, pack, pack_by_traces, rounded_phases,
        vertical_packing,
    };
    #[pymodule_export]
    use crate::packed::{encrypt_packed, extract_packed};
    #[pymodule_export]
    use crate::slots::SlotsKeys;
    #[pymodule_export]
    use crate::slots_kernel::SlotsKernel;
    #[pymodule_export]
    use crate::travel::{compress, decompress, public_encrypt, public_key};
}
