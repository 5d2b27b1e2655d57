//! What the fuzz targets share. A target fails by a panic, an overflow, a hang or a large allocation, and never by an
//! error.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use lathe_runtime::plain::{Array, Declared, Values};
use lathe_runtime::{Cases, Ciphertexts, Client, EncryptionKeys, Goal, Machine, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

const MEMORY: u64 = 8 << 20;
/// A valid program may take any time, so its run is cancelled after this.
const PATIENCE: Duration = Duration::from_millis(100);

/// Makes a file of a header, a zero byte and the arrays. It mends the checksums and the length, which no mutation could.
pub fn file(data: &[u8]) -> Vec<u8> {
    let mut parts = data.splitn(2, |&byte| byte == 0);
    let (header, mut arrays) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default().to_vec());
    arrays.resize(stated_bytes(header).filter(|&bytes| bytes < 1 << 20).unwrap_or(arrays.len()), 0);
    let length = (header.len() as u64).to_le_bytes();
    [b"\x89LATHE\r\n", &length[..], header, &Sha256::digest(header), &arrays, &Sha256::digest(&arrays)].concat()
}

fn stated_bytes(header: &[u8]) -> Option<usize> {
    let start = header.windows(9).position(|word| word == b"\"arrays\":")? + 9;
    let arrays: Value = serde_json::Deserializer::from_slice(&header[start..]).into_iter().next()?.ok()?;
    arrays.as_array()?.iter().try_fold(0usize, |total, array| {
        let bits: usize = array[0].as_str()?.rsplit_once("int")?.1.parse().ok()?;
        let bytes = array[1].as_array()?.iter().try_fold(bits / 8, |all, it| all.checked_mul(it.as_u64()? as usize))?;
        total.checked_add(bytes)
    })
}

/// Half of the time it replaces a number in the JSON, which keeps that valid. libFuzzer's own mutations do the rest.
pub fn mutate(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let draws = Sha256::digest(seed.to_le_bytes());
    let text = &data[..data[..size].iter().position(|&byte| byte == 0).unwrap_or(size)];
    let starts: Vec<_> =
        (1..text.len()).filter(|&at| text[at].is_ascii_digit() && b" [,-".contains(&text[at - 1])).collect();
    if draws[0] % 2 == 0 || starts.is_empty() {
        return libfuzzer_sys::fuzzer_mutate(data, size, most);
    }
    let start = starts[usize::from(u16::from_le_bytes([draws[1], draws[2]])) % starts.len()];
    let end = start + text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = match draws[3] % 3 {
        0 => (1u128 << (draws[4] % 70)) - u128::from(draws[5] % 2),
        _ => u128::from(draws[4] % 9),
    };
    let changed = [&data[..start], number.to_string().as_bytes(), &data[end..size]].concat();
    let size = changed.len().min(most).min(data.len());
    data[..size].copy_from_slice(&changed[..size]);
    size
}

/// Does some stages with little memory and little time.
pub fn limited(stages: impl FnOnce(&Machine) -> Result<()>) {
    static MACHINE: LazyLock<Machine> = LazyLock::new(|| Machine::new(1, MEMORY).unwrap());
    let machine = &Machine { context: MACHINE.context.job(), memory: MEMORY };
    let (running, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || finished.recv_timeout(PATIENCE).map_err(|_| machine.context.cancel()));
        drop((stages(machine), running));
    });
}

/// The highest value of each input, unless it is a large array.
pub fn highest<'a>(inputs: impl IntoIterator<Item = (&'a String, &'a Declared)>) -> Values {
    let value = |declared: &Declared| {
        let size = Some(declared.shape.iter().product()).filter(|&size| size <= 20_000)?;
        declared
            .highs
            .clone()
            .filter(|it| it.shape() == declared.shape)
            .or_else(|| Array::new(declared.shape.clone(), vec![declared.high.clone(); size]).ok())
    };
    inputs.into_iter().filter_map(|(name, declared)| Some((name.clone(), value(declared)?))).collect()
}

pub fn waived() -> Goal {
    Goal { allow_insecure: true, ..Goal::default() }
}

pub fn encrypt(machine: &Machine, client: &Client, keys: &EncryptionKeys) -> Result<Vec<Ciphertexts>> {
    let case = highest(&client.case_inputs()).into_iter().map(|(name, array)| (name, array.into()));
    client.encrypt(machine, &waived(), keys, &Cases::One(case.collect()))
}
