//! Functions of up to eight bits.

pub const MOST_LEAVES: usize = 8;
pub type Leaves = crate::leaves::Leaves<MOST_LEAVES>;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Truth(pub [u64; 4]);

impl Truth {
    pub fn from_fn(leaves: usize, mut value: impl FnMut(usize) -> bool) -> Truth {
        let mut words = [0; 4];
        (0..1 << leaves).for_each(|row| words[row / 64] |= u64::from(value(row)) << (row % 64));
        Truth(words)
    }

    pub fn at(&self, row: usize) -> bool {
        self.0[row / 64 % 4] >> (row % 64) & 1 == 1
    }
}

/// For each row of a table on `leaves` bits, its row in a table on those in the mask `kept`.
pub fn projection(leaves: usize, kept: usize) -> [u8; 1 << MOST_LEAVES] {
    let mut rows = [0; 1 << MOST_LEAVES];
    for leaf in 0..leaves {
        let weight = ((kept >> leaf & 1) << (kept % (1 << leaf)).count_ones()) as u8;
        let (low, high) = rows.split_at_mut(1 << leaf);
        std::iter::zip(high, low).for_each(|(high, low)| *high = *low + weight);
    }
    rows
}

/// A function of some nodes. Its table is right on the rows in `care`, and no input gives any other.
#[derive(Clone, Copy)]
pub struct Cut {
    pub leaves: Leaves,
    pub table: Truth,
    pub care: Truth,
}

impl Cut {
    pub fn of(node: usize) -> Cut {
        Cut { leaves: Leaves::of(node), table: Truth([2, 0, 0, 0]), care: Truth([3, 0, 0, 0]) }
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        (0..1 << self.leaves.len()).filter(|&row| self.care.at(row))
    }

    /// Whether flipping a leaf always changes the value, or with `changes` false, never does.
    pub fn responds(&self, leaf: usize, changes: bool) -> bool {
        let other = |row: usize| row ^ 1 << leaf;
        self.rows().all(|row| !self.care.at(other(row)) || (self.table.at(row) != self.table.at(other(row))) == changes)
    }

    /// Without the leaves that it does not need.
    pub fn reduced(mut self) -> Cut {
        for leaf in (0..self.leaves.len()).rev() {
            if self.responds(leaf, false) {
                let leaves = self.leaves.without(leaf);
                let both = |row: usize| [0, 1].map(|bit| (row >> leaf << 1 | bit) << leaf | (row % (1 << leaf)));
                let holds = |row: usize| self.care.at(row) && self.table.at(row);
                let table = Truth::from_fn(leaves.len(), |row| both(row).into_iter().any(holds));
                let care = Truth::from_fn(leaves.len(), |row| both(row).into_iter().any(|row| self.care.at(row)));
                self = Cut { leaves, table, care };
            }
        }
        self
    }
}
