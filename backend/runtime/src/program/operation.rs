//! The operations of a program. Each makes one value from earlier ones, which it names by their position, and states
//! what one lane does.

use std::slice::from_ref;

use lathe_core::Diagrams;
use serde::Deserialize;

use super::{RingKey, RingKeyKind, Secret, Taps, Variant, one};
use crate::format::{Narrow, Tensor};
use crate::plain::Integer;

/// The selector of a row whose table no public value chooses.
pub const NO_SELECTOR: i64 = -1;

fn large() -> Secret {
    Secret::Large(0)
}

fn small() -> Secret {
    Secret::Small(0)
}

/// docs/reference/formats.md says what each makes. A `label` is a place in the source, and a `pattern` serves reports.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
#[rustfmt::skip]
pub enum Operation {
    /// The digits of a secret input, by element and place.
    Input { name: String },
    /// The digits at some positions of an input that is packed into GLWE ciphertexts.
    Unpack { name: String, positions: Tensor<u32> },
    /// GGSW ciphertexts of bits that were sent so. Each is a position in the input that it numbers.
    InputBits {
        #[serde(default)] part: u8, names: Vec<String>, inputs: Tensor<u32>, positions: Tensor<u32>, labels: Tensor<u32>,
    },
    /// Public values, each times its scale over its modulus.
    Plain { values: Tensor<u32>, scales: Tensor<i64>, moduli: Tensor<i64> },
    /// A sparse matrix, in compressed rows, times the rows of `sources` joined in order, plus constants.
    Linear {
        #[serde(default = "large")] secret: Secret, sources: Vec<usize>,
        starts: Tensor<u32>, columns: Tensor<u32>, weights: Tensor<i64>, constants: Tensor<u64>,
    },
    /// The elements of an earlier region's value at a lane's taps. An element has `places` rows.
    Gather { source: usize, places: usize, taps: Taps },
    /// Lane `a * M + m` adds up the taps of lane a, times column m of `weights[a % G]`, of the shape (G, taps, M).
    Contract { source: usize, places: usize, taps: Taps, weights: Narrow<3> },
    /// The state of a scan: `source`, and then what `following` was a step earlier.
    Carry { source: usize, following: usize },
    /// Each row times a public value.
    Scale { source: usize, factors: Tensor<u32> },
    /// Half of each phase, plus an unknown 0 or 1/2.
    Halve { source: usize },
    KeySwitch { source: usize, #[serde(default = "large")] origin: Secret, #[serde(default = "small")] target: Secret },
    /// Bootstraps. Each row reads the set of tables that its choice and its selector number.
    Rotate {
        source: usize, #[serde(default)] part: u8, rows: Tensor<u32>, boxes: usize, labels: Tensor<u32>,
        pattern: Option<String>, choices: Tensor<u32>, selectors: Tensor<i64>, offsets: Tensor<u64, 2>,
        tables: Tensor<u64, 3>, #[serde(default = "one")] extension: usize, #[serde(default)] companion: u64,
    },
    /// Bootstraps whose tables are sums of square waves of height `unit`, one starting at each box, times its step.
    MultiValue {
        source: usize, #[serde(default)] part: u8, rows: Tensor<u32>, boxes: usize, labels: Tensor<u32>,
        pattern: Option<String>, choices: Tensor<u32>, selectors: Tensor<i64>, offsets: Tensor<u64, 2>,
        steps: Tensor<i64, 3>, unit: u64, #[serde(default)] extract: bool,
    },
    /// An encrypted table for each line of `rows`, which lists its boxes.
    Pack { source: usize, #[serde(default)] part: u8, rows: Tensor<u32, 2>, #[serde(default)] by_trace: bool },
    /// Each row reads the encrypted table in the same place of the value `tables`.
    RotateEncrypted {
        source: usize, #[serde(default)] part: u8, rows: Tensor<u32>, boxes: usize, labels: Tensor<u32>,
        pattern: Option<String>, tables: usize,
    },
    /// A full RGSW bootstrap of each row, which then reads the next `count` encrypted tables.
    RotateRgsw {
        source: usize, #[serde(default)] part: u8, rows: Tensor<u32>, boxes: usize, labels: Tensor<u32>,
        pattern: Option<String>, tables: usize, count: usize,
    },
    /// A modulus times the product of the two phases that a line of `rows` names.
    TensorProduct {
        source: usize, #[serde(default)] part: u8, rows: Tensor<u32, 2>, moduli: Tensor<u64>, labels: Tensor<u32>,
        pattern: Option<String>,
    },
    /// Lookups that share the bootstraps of a ring of slots. Each row has `digits`, the lowest first, and every table
    /// is read at the last. A digit has its bits, and the order of its series. `margin` serves the noise analysis.
    Slots {
        source: usize, #[serde(default)] part: u8, digits: Vec<(u32, u32)>, tables: Tensor<u64, 2>, margin: u64,
        labels: Tensor<u32>,
    },
    /// Bits at phase 0 or 1/2 become GGSW ciphertexts. If `paired`, each row gives a second, of its phase plus 1/4.
    CircuitBootstrap { source: usize, #[serde(default)] part: u8, labels: Tensor<u32>, #[serde(default)] paired: bool },
    /// A unit times the entry of one of the graph's tables at the index that a line of `bits` spells.
    VerticalPacking {
        source: usize, #[serde(default)] part: u8, bits: Tensor<u32, 2>,
        tables: Tensor<u32>, selectors: Tensor<i64>, units: Tensor<u64>,
    },
    /// The digit of a packed input at each start, plus that index.
    ReadTable { source: usize, #[serde(default)] part: u8, bits: Tensor<u32, 2>, name: String, starts: Tensor<u32> },
    /// The values of the leaf that each decision diagram reaches. [`Diagrams`] describes the arrays.
    CmuxDiagrams {
        source: usize, #[serde(default)] part: u8, nodes: Tensor<u32, 2>, ends: Tensor<u32>, widths: Tensor<u32>,
        leaves: Tensor<u64>, labels: Tensor<u32>,
    },

    /// One of the packed ciphertexts of a secret input.
    SlotInput { #[serde(default)] sources: [usize; 0], #[serde(default)] label: usize, name: String, block: usize },
    /// The sum of its sources times their weights.
    Combine { sources: Vec<usize>, #[serde(default)] label: usize, weights: Vec<Integer> },
    AddPlain { sources: [usize; 1], #[serde(default)] label: usize, plaintext: usize },
    MultiplyPlain { sources: [usize; 1], #[serde(default)] label: usize, plaintext: usize },
    Multiply { sources: [usize; 2], #[serde(default)] label: usize },
    /// The same values, with the factor of a product.
    Raise { sources: [usize; 1], #[serde(default)] label: usize },
    /// The same values, in two polynomials.
    Relinearize { sources: [usize; 1], #[serde(default)] label: usize },
    /// Moves the slots of each row. A distance of N/2 or more also swaps the rows.
    RotateSlots { sources: [usize; 1], #[serde(default)] label: usize, distance: usize },
    /// The same values, at a later level.
    SwitchModulus { sources: [usize; 1], #[serde(default)] label: usize, level: usize },
    /// The same values, bootstrapped to the level that the graph's plan names.
    Refresh { sources: [usize; 1], #[serde(default)] label: usize },
}

/// What the four kinds of blind rotation share.
#[derive(Clone, Copy)]
pub struct Rotation<'a> {
    pub part: u8,
    /// The row of its source that each rotation reads.
    pub rows: &'a [u32],
    /// The entries of a table, on half of the torus.
    pub boxes: usize,
    pub labels: &'a [u32],
    /// How many rows each rotation gives.
    pub results: usize,
}

impl Operation {
    /// The positions of the values that it reads.
    pub fn reads(&self) -> impl Iterator<Item = usize> + Clone {
        use Operation::*;
        let main: &[usize] = match self {
            Input { .. } | Unpack { .. } | InputBits { .. } | Plain { .. } | SlotInput { .. } => &[],
            Linear { sources, .. } | Combine { sources, .. } => sources,
            Multiply { sources, .. } => sources,
            AddPlain { sources, .. }
            | MultiplyPlain { sources, .. }
            | Raise { sources, .. }
            | Refresh { sources, .. }
            | Relinearize { sources, .. }
            | RotateSlots { sources, .. }
            | SwitchModulus { sources, .. } => sources,
            Gather { source, .. }
            | Contract { source, .. }
            | Carry { source, .. }
            | Scale { source, .. }
            | Halve { source }
            | KeySwitch { source, .. }
            | Rotate { source, .. }
            | MultiValue { source, .. }
            | Pack { source, .. }
            | RotateEncrypted { source, .. }
            | RotateRgsw { source, .. }
            | TensorProduct { source, .. }
            | Slots { source, .. }
            | CircuitBootstrap { source, .. }
            | VerticalPacking { source, .. }
            | CmuxDiagrams { source, .. }
            | ReadTable { source, .. } => from_ref(source),
        };
        let tables =
            if let RotateEncrypted { tables, .. } | RotateRgsw { tables, .. } = self { Some(tables) } else { None };
        main.iter().chain(tables).copied()
    }

    /// The public values that its first lane reads.
    pub fn publics(&self) -> impl Iterator<Item = u64> {
        use Operation::*;
        let (values, selectors): (&[u32], &[i64]) = match self {
            Plain { values, .. } | Scale { factors: values, .. } => (values, &[]),
            Rotate { selectors, .. } | MultiValue { selectors, .. } | VerticalPacking { selectors, .. } => {
                (&[], selectors)
            }
            _ => (&[], &[]),
        };
        values
            .iter()
            .map(|&index| index.into())
            .chain(selectors.iter().filter(|&&it| it != NO_SELECTOR).map(|&it| it as u64))
    }

    pub fn rotation(&self) -> Option<Rotation<'_>> {
        use Operation::*;
        let (Rotate { part, rows, boxes, labels, .. }
        | MultiValue { part, rows, boxes, labels, .. }
        | RotateEncrypted { part, rows, boxes, labels, .. }
        | RotateRgsw { part, rows, boxes, labels, .. }) = self
        else {
            return None;
        };
        let results = match self {
            Rotate { offsets, .. } | MultiValue { offsets, .. } => offsets.shape()[1],
            RotateRgsw { count, .. } => *count,
            _ => 1,
        };
        Some(Rotation { part: *part, rows, boxes: *boxes, labels, results })
    }

    /// Its decision diagrams, if it has any, and each of their nodes has three numbers.
    pub fn diagrams(&self) -> Option<Diagrams<'_>> {
        match self {
            Self::CmuxDiagrams { nodes, ends, widths, leaves, .. } if nodes.shape()[1] == 3 => {
                Some(Diagrams { nodes: nodes.as_chunks().0, ends, widths, leaves })
            }
            _ => None,
        }
    }

    /// The part in whose ring it works, if it is one of TFHE's that does.
    pub fn part(&self) -> Option<u8> {
        use Operation::*;
        match self {
            InputBits { part, .. }
            | Pack { part, .. }
            | TensorProduct { part, .. }
            | Slots { part, .. }
            | CircuitBootstrap { part, .. }
            | VerticalPacking { part, .. }
            | CmuxDiagrams { part, .. }
            | ReadTable { part, .. } => Some(*part),
            _ => self.rotation().map(|rotation| rotation.part),
        }
    }

    /// How many tables a `slots` operation reads at each row. Any other has none.
    pub fn slot_tables(&self) -> usize {
        if let Self::Slots { tables, .. } = self { tables.shape()[0] } else { 0 }
    }

    /// Whether a row takes about as long as a bootstrap.
    pub fn is_slow(&self) -> bool {
        self.part().is_some() && !matches!(self, Self::InputBits { .. } | Self::Pack { .. })
    }

    /// Whether it reads an earlier region. The executor runs those itself.
    pub fn is_link(&self) -> bool {
        matches!(self, Self::Gather { .. } | Self::Contract { .. } | Self::Carry { .. })
    }

    /// The label of an operation on packed values. Any other has `None`.
    pub fn packed_label(&self) -> Option<usize> {
        use Operation::*;
        match self {
            SlotInput { label, .. }
            | Combine { label, .. }
            | AddPlain { label, .. }
            | MultiplyPlain { label, .. }
            | Multiply { label, .. }
            | Raise { label, .. }
            | Refresh { label, .. }
            | Relinearize { label, .. }
            | RotateSlots { label, .. }
            | SwitchModulus { label, .. } => Some(*label),
            _ => None,
        }
    }

    /// The key that an operation on packed values needs. A refresh needs those of its plan.
    pub fn ring_key(&self, variant: Variant) -> Option<RingKey> {
        match self {
            Self::RotateSlots { distance, .. } => Some(RingKey(RingKeyKind::Rotation, *distance)),
            Self::Relinearize { .. } => Some(RingKey(RingKeyKind::Relinearization, 0)),
            Self::Multiply { .. } if variant == Variant::Qe => Some(RingKey(RingKeyKind::Equation, 0)),
            _ => None,
        }
    }
}
