//! Lookups on LWE ciphertexts, digit by digit.

use std::ops::Range;

use lathe_bgv::rns::each;
use lathe_core::{Context, Lwes, Packed, Result, ensure};

use crate::Keys;
use crate::series::Series;

/// The widest value, whose digits must stay well within the 53 bits that packing keeps.
const MOST_BITS: u32 = 48;

/// Some bits of a value, and the tables that read them. The digits of a value are listed from its low end, and fill the
/// torus with no bit of padding.
pub struct Digit<'a> {
    pub bits: u32,
    /// How many derivatives of a table's series are 0 at each message: 1 or 3.
    pub order: u32,
    /// Each has a word of the torus for each value of the digit.
    pub tables: Vec<&'a [u64]>,
}

impl Keys {
    /// For each table of each digit, an LWE ciphertext of its entry for each input.
    pub fn lookup(&self, context: &Context, inputs: &Lwes, digits: &[Digit]) -> Result<Vec<Vec<u64>>> {
        self.check_digits(digits)?;
        let results = self.evaluate(context, &self.pack(context, inputs)?, digits)?;
        results.iter().map(|glwes| self.extract(context, glwes, 0..inputs.rows().len())).collect()
    }

    /// GLWE ciphertexts, whose coefficients have the phases of the inputs in turn, and then 0.
    pub fn pack(&self, context: &Context, inputs: &Lwes) -> Result<Vec<u64>> {
        let (ring, zero) = (self.ring, vec![0; self.ring.dimension() + 1]);
        inputs.expect_dimension(ring.dimension())?;
        let mut rows = inputs.rows().to_vec();
        rows.resize(rows.len().next_multiple_of(ring.size()), &zero);
        self.trace.pack(context, &Lwes::new(ring.dimension(), &rows)?, ring.size(), false)
    }

    /// An LWE ciphertext of each of these coefficients.
    pub fn extract(&self, context: &Context, glwes: &[u64], rows: Range<usize>) -> Result<Vec<u64>> {
        let count = (glwes.len() / self.ring.words() * self.ring.size()).min(u32::MAX as usize);
        ensure!(rows.end <= count, "there are {count} packed values, not {}", rows.end);
        Packed::whole(self.ring, glwes)?.extract(context, &Vec::from_iter(rows.map(|row| row as u32)))
    }

    /// The lookup on each coefficient of any number of GLWE ciphertexts. Each table gets as many.
    pub fn evaluate(&self, context: &Context, glwes: &[u64], digits: &[Digit]) -> Result<Vec<Vec<u64>>> {
        self.check_digits(digits)?;
        ensure!(glwes.len().is_multiple_of(self.ring.words()), "packed words are not whole GLWE ciphertexts");
        let batch = self.chain.parameters.slots / self.ring.size() * self.ring.words();
        let (mut rest, mut results) = (glwes.to_vec(), Vec::new());
        let mut unread: u32 = digits.iter().map(|digit| digit.bits).sum();
        for digit in digits {
            // The digit itself, at its place in the value, is one more table.
            let own: Vec<_> = (0..1u64 << digit.bits).map(|value| value << (64 - unread)).collect();
            unread -= digit.bits;
            let tables: Vec<_> = digit.tables.iter().copied().chain((unread > 0).then_some(&own[..])).collect();
            let series = each(context, tables.len(), |table| Ok(Series::new(tables[table], digit.order)))?;
            let mut entries = vec![Vec::new(); digit.tables.len()];
            for rest in rest.chunks_mut(batch) {
                let found = self.bootstrap(context, (rest, unread), &series, &|_, _, _| Ok(()))?;
                entries.iter_mut().zip(&found).for_each(|(entries, found)| entries.extend_from_slice(found));
                if let Some(own) = found.get(digit.tables.len()) {
                    rest.iter_mut().zip(own).for_each(|(word, own)| *word = word.wrapping_sub(*own));
                }
            }
            results.extend(entries);
        }
        Ok(results)
    }

    pub(crate) fn check_digits(&self, digits: &[Digit]) -> Result<()> {
        ensure!(
            digits.last().is_some_and(|digit| !digit.tables.is_empty()),
            "the last digit of a lookup needs a table"
        );
        for digit in digits {
            self.chain.parameters.check_digit(digit.bits, digit.order)?;
            let whole = digit.tables.iter().all(|table| table.len() == 1 << digit.bits);
            ensure!(whole, "a table of {} bits needs {} entries", digit.bits, 1 << digit.bits);
        }
        let bits: u64 = digits.iter().map(|digit| u64::from(digit.bits)).sum();
        ensure!(bits <= u64::from(MOST_BITS), "a value has at most {MOST_BITS} bits, not {bits}");
        Ok(())
    }
}
