//! JSON as Python's `json.dumps` spells it, on which some stored digests depend.
//!
//! A Python string may hold a lone surrogate, as the name of a source file does if it is not UTF-8. A Rust string may
//! not, so here it is a character of the last private plane.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

use crate::{Result, invalid, require};

const SURROGATES: u32 = 0xd800;
const STAND_INS: u32 = 0x10_f800;

pub fn loads<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| invalid!("{error:.300}", error = error.to_string()))
}

/// Reads a user's JSON, in which a name that is given twice is a mistake.
pub fn loads_without_repeats(text: &[u8]) -> Result<Value> {
    fn members(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(members).sum(),
            Value::Object(object) => object.len() + object.values().map(members).sum::<usize>(),
            _ => 0,
        }
    }

    // Each member has one colon that is outside every string.
    let (value, mut colons, mut in_string, mut escaped) = (loads(text)?, 0, false, false);
    for &byte in text {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        colons += usize::from(byte == b':' && !in_string);
    }
    require!(colons == members(&value), "a name is given twice");
    Ok(value)
}

pub fn dumps(value: &(impl Serialize + ?Sized)) -> String {
    let mut text = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut text, Python)).expect("every record has a JSON form");
    String::from_utf8(text).expect("it is ASCII")
}

/// Replaces each escape of a lone surrogate by its stand-in.
pub fn without_lone_surrogates(text: Vec<u8>) -> Vec<u8> {
    if !text.contains(&b'\\') {
        return text;
    }
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut kept, mut at) = (Vec::with_capacity(text.len()), 0);
    while at < text.len() {
        let length = match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(lone @ 0xd800..0xe000), _) => {
                let stand_in = char::from_u32(lone - SURROGATES + STAND_INS).expect("the plane is valid");
                kept.extend(stand_in.encode_utf8(&mut [0; 4]).bytes());
                at += 6;
                continue;
            }
            _ => 1 + usize::from(text[at] == b'\\'),
        };
        kept.extend(text[at..].iter().take(length));
        at += length;
    }
    kept
}

struct Python;

impl Formatter for Python {
    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        fragment.chars().try_for_each(|letter| match letter as u32 {
            ..0x7f => out.write_all(&[letter as u8]),
            code @ STAND_INS.. => write!(out, "\\u{:04x}", code - STAND_INS + SURROGATES),
            _ => letter.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pythons_text_is_read_and_written_back_unchanged() {
        let text = r#"{"caf\u00e9 \udce9 \\udce9 \ud83d\ude00": [1, -340282366920938463463374607431768211456, null]}"#;
        let value: serde_json::Value = loads(&without_lone_surrogates(text.into())).unwrap();
        assert_eq!(dumps(&value), text);
    }
}
