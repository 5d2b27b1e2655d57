//! Turns what some functions must be at each value of a sum into the tables of one blind rotation.

use crate::mapped::{Argument, Lookup, Mapped, Sum};

/// The bits that a rotation must give: function k is bit k of each value.
pub struct Wanted {
    /// Each value that the sum can take, with the bits that belong to it.
    pub values: Vec<(i32, u64)>,
    /// Whether each must be exact, or only of the right parity.
    pub exact: Vec<bool>,
}

impl Wanted {
    /// The binary digits of a sum in 0..=total, from digit `first` on.
    pub fn digits(total: i32, first: usize, exact: Vec<bool>) -> Wanted {
        Wanted { values: (0..=total).map(|value| (value, value as u64 >> first)).collect(), exact }
    }
}

/// A table on the whole torus whose opposite entries add up to `middle`. Free entries repeat their neighbour, since
/// each step adds noise.
fn table(values: &[(i32, u64)], function: usize, boxes: usize, middle: i16) -> Option<Vec<i16>> {
    let mut entries = vec![None; 2 * boxes];
    for &(value, bits) in values {
        let (at, bit) = (value.rem_euclid(2 * boxes as i32) as usize, (bits >> function & 1) as i16);
        if (*entries[at].get_or_insert(bit) - bit) % 2 != 0 {
            return None;
        }
        entries[at ^ boxes].get_or_insert(middle - bit);
    }
    let mut last = entries.iter().rev().find_map(|&entry| entry)?;
    let mut filled = |entry: Option<i16>| {
        last = entry.unwrap_or(last);
        last
    };
    Some(entries.into_iter().map(&mut filled).collect())
}

impl Mapped {
    /// Adds a rotation on at most `boxes` boxes, and on as few as will do. Returns its results.
    pub fn rotate(&mut self, sum: Sum, boxes: usize, wanted: &Wanted) -> Vec<Sum> {
        let Sum { mut terms, constant } = sum.modulo(2 * boxes);
        let shift = terms.iter().fold(boxes as i32, |all, term| all | term.1).trailing_zeros();
        let possible = wanted.values.iter().filter(|(value, _)| (value - constant) % (1 << shift) == 0);
        let values: Vec<_> = possible.map(|&(value, bits)| ((value - constant) >> shift, bits)).collect();
        terms.iter_mut().for_each(|term| term.1 >>= shift);
        let tables = |boxes: usize| -> Option<Vec<_>> {
            let each = |(function, &exact): (usize, &bool)| {
                table(&values, function, boxes, 1).or_else(|| table(&values, function, boxes, 0).filter(|_| !exact))
            };
            wanted.exact.iter().enumerate().map(each).collect()
        };
        let mut sizes = (0..=(boxes >> shift).ilog2()).map(|bits| 1 << bits);
        let tables = sizes.find_map(tables).expect("the weights were chosen to fit");
        let modulus = tables[0].len();
        let argument = self.argument(Argument { sum: Sum { terms, constant: 0 }.modulo(modulus), modulus });
        tables
            .into_iter()
            .map(|table| Sum::of(self.lookup(Lookup { arguments: vec![argument], share: 0, table })))
            .collect()
    }

    /// The exact bit that is the parity of a sum.
    pub fn parity(&mut self, sum: Sum) -> Sum {
        self.rotate(sum, 1, &Wanted::digits(1, 0, vec![true])).remove(0)
    }
}
