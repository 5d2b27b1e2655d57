//! Views: which element of one array each element of another is.
//!
//! A view is a chain of steps, each of which maps an index to one of the next step. An index that falls outside a step,
//! or at last outside the source, is a *hole*, and reads 0.

use serde::Deserialize;

use crate::format::Narrow;
use crate::machine::{product, sum};
use crate::{Result, require};

const MOST_INDICES: u64 = 1 << 40;

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "lowercase", deny_unknown_fields)]
enum Step {
    /// The index is read in the mixed radix `shape`, and each digit moves by its stride.
    Strided {
        #[serde(default)]
        offset: i64,
        shape: Vec<u64>,
        strides: Vec<i64>,
    },
    Listed {
        positions: Narrow<1>,
    },
}

impl Step {
    fn is_valid(&self) -> bool {
        let Self::Strided { offset, shape, strides } = self else { return true };
        let reaches = shape
            .iter()
            .zip(strides)
            .map(|(length, stride)| product([length.saturating_sub(1), stride.unsigned_abs()]));
        let small = product(shape.iter().copied()) <= MOST_INDICES
            && sum(reaches.chain([offset.unsigned_abs()])) <= 4 * MOST_INDICES;
        small && shape.len() == strides.len() && shape.len() <= 64 && !shape.contains(&0)
    }

    fn at(&self, mut index: u64) -> Option<u64> {
        let position = match self {
            Self::Listed { positions } => {
                (index < positions.shape()[0] as u64).then(|| positions.at(index as usize))?
            }
            Self::Strided { offset, shape, strides } => {
                let mut position = *offset;
                for (length, stride) in shape.iter().zip(strides).rev() {
                    position += (index % length) as i64 * stride;
                    index /= length;
                }
                (index == 0).then_some(position)?
            }
        };
        position.try_into().ok()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct View {
    size: u64,
    #[serde(default)]
    steps: Vec<Step>,
}

/// What each of some `lanes` reads of an array of `source_size` elements: an equal share of each view, in turn.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taps {
    pub lanes: u64,
    pub source_size: u64,
    views: Vec<View>,
}

impl Taps {
    pub(crate) fn check(&self) -> Result<()> {
        let mut counts = self.views.iter().map(|view| view.size).chain([self.lanes, self.source_size]);
        let valid = counts.all(|count| (1..=MOST_INDICES).contains(&count)) && !self.views.is_empty();
        require!(
            valid && self.views.iter().flat_map(|view| &view.steps).all(Step::is_valid),
            "a view is empty or too large"
        );
        require!(
            self.views.iter().all(|view| view.size % self.lanes == 0),
            "its views do not divide evenly among its lanes"
        );
        require!(
            sum(self.views.iter().map(|view| view.size / self.lanes)) <= 1 << 28,
            "a lane reads too many elements"
        );
        Ok(())
    }

    /// The taps of one lane.
    pub fn count(&self) -> usize {
        self.views.iter().map(|view| (view.size / self.lanes) as usize).sum()
    }

    /// Yields the element that each tap of a lane reads, or `None` for a hole.
    pub fn at(&self, lane: u64) -> impl Iterator<Item = Option<u64>> {
        self.views.iter().flat_map(move |view| {
            let share = view.size / self.lanes;
            let read = |index| view.steps.iter().try_fold(index, |index, step| step.at(index));
            (lane * share..(lane + 1) * share).map(move |index| read(index).filter(|&at| at < self.source_size))
        })
    }
}
