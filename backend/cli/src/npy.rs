//! Reads NumPy's .npy files of integers, Booleans or floats, and never a pickle in one.

use lathe_runtime::plain::{Array, Floats, Integer, Plain};
use lathe_runtime::{Result, invalid, require};

pub const MAGIC: &[u8] = b"\x93NUMPY";

struct Header<'a> {
    /// As `<i8`.
    element: &'a str,
    fortran_order: bool,
    shape: Vec<usize>,
    data: &'a [u8],
}

fn header(content: &[u8]) -> Option<Header<'_>> {
    let (&[major, _], rest) = content.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (length, rest) = rest.split_at_checked(if major == 1 { 2 } else { 4 })?;
    let (text, data) =
        rest.split_at_checked(length.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte)))?;
    let field = |name: &str| Some(str::from_utf8(text).ok()?.split_once(name)?.1.trim_start());
    let lengths = field("'shape':")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    let shape = lengths.filter(|length| !length.is_empty()).map(|length| length.parse().ok()).collect::<Option<_>>()?;
    let element = field("'descr':")?.strip_prefix('\'')?.split_once('\'')?.0;
    Some(Header { element, fortran_order: field("'fortran_order':")?.starts_with("True"), shape, data })
}

pub fn read(content: &[u8]) -> Result<Plain> {
    let Header { element, fortran_order, shape, data } =
        header(content).ok_or_else(|| invalid!("its .npy header is damaged"))?;
    let (&[order, kind @ (b'b' | b'i' | b'u'), size @ (b'1' | b'2' | b'4' | b'8')]
    | &[order, kind @ b'f', size @ (b'4' | b'8')]) = element.as_bytes()
    else {
        return Err(invalid!("it holds values of type {element:.20}, and not real numbers"));
    };
    let width = usize::from(size - b'0');
    let bytes = shape.iter().try_fold(width, |bytes, &length| bytes.checked_mul(length));
    require!(
        bytes == Some(data.len()),
        "its length does not match its header, which states an array of shape {shape:?}"
    );
    let word = |position: usize| {
        // In Fortran's order the first axis moves fastest.
        let moved =
            || shape.iter().rfold((0, position), |(at, rest), length| (at * length + rest % length, rest / length)).0;
        let bytes = data[if fortran_order { moved() } else { position } * width..][..width].iter();
        let join = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        if order == b'>' { bytes.fold(0, join) } else { bytes.rfold(0, join) }
    };
    let (words, spare) = ((0..data.len() / width).map(word), 64 - 8 * width);
    if kind != b'f' {
        let integer =
            |word: u64| if kind == b'i' { Integer::from((word << spare) as i64 >> spare) } else { word.into() };
        return Array::new(shape.clone(), words.map(integer).collect()).map(Plain::Integers);
    }
    let float = |word: u64| if width == 4 { f32::from_bits(word as u32).into() } else { f64::from_bits(word) };
    let digits = if width == 4 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    Floats::new(shape.clone(), words.map(float).collect()).map(|floats| Plain::Floats(floats.with_digits(digits)))
}
