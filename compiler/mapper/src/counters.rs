//! Plans the fewest rotations that turn a heap into its digits, by a beam search on the heights of its columns.

/// The columns that a step can touch, counted from the lowest unfinished one.
const WINDOW: usize = 12;
const BEAM: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A sum below p gives its bits.
    Count,
    /// A sum below 2p gives its top bit, which is negacyclic. The sum less that bit stays, as a *remainder* below p.
    Extract,
    /// All that is left in log p columns, with a sum below 2p, gives their digits as parities, and a carry.
    Finish,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub kind: Kind,
    pub column: usize,
    /// How many bits it takes from each column from there on, besides that column's remainder.
    pub bits: [u32; 6],
    /// The greatest sum.
    pub total: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Of each column.
    pub heights: Vec<u32>,
    /// Whether each digit is wanted as an exact bit.
    pub exact: Vec<bool>,
}

/// After its steps, each column below `wrapped` holds at most one bit. The rest are added in one sum that wraps.
#[derive(Clone)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub wrapped: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    low: usize,
    bits: [u32; WINDOW],
    remainders: [bool; WINDOW],
}

struct Planner<'a> {
    shape: &'a Shape,
    /// log p.
    width: usize,
    /// The column whose terms are parities, which only the last sum takes.
    top: usize,
}

impl Planner<'_> {
    fn advance(&self, state: &mut State) {
        state.bits.rotate_left(1);
        state.remainders.rotate_left(1);
        state.bits[WINDOW - 1] = self.shape.heights.get(state.low + WINDOW).copied().unwrap_or(0);
        state.remainders[WINDOW - 1] = false;
        state.low += 1;
    }

    fn settled(&self, mut state: State) -> State {
        while state.low < self.top && state.bits[0] <= 1 && !state.remainders[0] {
            self.advance(&mut state);
        }
        state
    }

    /// The rotations of the last sum, if it fits one.
    fn ending(&self, state: &State) -> Option<usize> {
        let lone_bit = state.bits[0] <= 1 && self.shape.heights[self.top] == 0;
        match self.top - state.low {
            0 => Some(usize::from(self.shape.exact[self.top] && !lone_bit)),
            rest if rest <= self.width => Some(1 + usize::from(self.shape.exact[state.low..self.top].contains(&true))),
            _ => None,
        }
    }

    fn step(&self, mut state: State, kind: Kind, at: usize) -> Option<(Step, State)> {
        let (boxes, column) = (1 << self.width, state.low + at);
        let room = if kind == Kind::Count { boxes - 1 } else { 2 * boxes - 1 };
        let total = if std::mem::take(&mut state.remainders[at]) { boxes - 1 } else { 0 };
        let mut step = Step { kind, column, bits: [0; 6], total };
        for up in 0..self.width.min(self.top.checked_sub(column)?) {
            let count = state.bits[at + up].min((room - step.total) >> up);
            if count > 1 || step.total >> up > 0 || kind == Kind::Finish {
                (step.bits[up], step.total) = (count, step.total + (count << up));
                state.bits[at + up] -= count;
            }
        }
        let window = at..at + self.width;
        let fits = column + self.width <= self.top;
        match kind {
            Kind::Count if step.total > 1 => {
                state.bits[at..at + step.total.ilog2() as usize + 1].iter_mut().for_each(|bits| *bits += 1);
            }
            Kind::Extract if fits && step.total >= boxes => {
                state.remainders[at] = true;
                state.bits[window.end] += 1;
            }
            Kind::Finish if fits && window.clone().all(|at| state.bits[at] == 0 && !state.remainders[at]) => {
                if self.shape.exact[column..column + self.width].contains(&true) {
                    return None;
                }
                state.bits[window.end] += step.total / boxes;
            }
            _ => return None,
        }
        Some((step, self.settled(state)))
    }

    /// The bits that are left, where a remainder counts as `remainder` of them.
    fn potential(&self, state: &State, remainder: u32, later: &[u32]) -> u32 {
        let near = state.bits.iter().take(self.top - state.low).sum::<u32>();
        near + later[(state.low + WINDOW).min(self.top)]
            + remainder * state.remainders.iter().filter(|&&each| each).count() as u32
    }

    fn search(&self, remainder: Option<u32>) -> (usize, Plan) {
        let mut later = vec![0; self.top + 1];
        (0..self.top).rev().for_each(|column| later[column] = later[column + 1] + self.shape.heights[column]);
        let bits = std::array::from_fn(|column| self.shape.heights.get(column).copied().unwrap_or(0));
        let mut beam = vec![(self.settled(State { low: 0, bits, remainders: [false; WINDOW] }), None)];
        let mut history: Vec<(Step, Option<usize>)> = Vec::new();
        let (mut least, mut end, mut spent) = (usize::MAX, (0, None), 0);
        while spent < least {
            let mut next = Vec::new();
            for &(state, last) in &beam {
                if let Some(ending) = self.ending(&state).filter(|ending| spent + ending < least) {
                    (least, end) = (spent + ending, (state.low, last));
                }
                let extracts = (0..self.width).filter(|_| remainder.is_some()).map(|at| (Kind::Extract, at));
                let moves = [(Kind::Finish, 0)].into_iter().chain((0..=self.width).map(|at| (Kind::Count, at)));
                next.extend(
                    moves.chain(extracts).flat_map(|(kind, at)| self.step(state, kind, at)).map(|made| (made, last)),
                );
            }
            next.sort_by_cached_key(|((_, state), _)| {
                (self.potential(state, remainder.unwrap_or(0), &later), !state.low, *state)
            });
            next.dedup_by_key(|((_, state), _)| *state);
            beam.clear();
            for ((step, state), last) in next.into_iter().take(BEAM) {
                beam.push((state, Some(history.len())));
                history.push((step, last));
            }
            spent += 1;
        }
        let mut steps: Vec<_> = std::iter::successors(end.1, |&at| history[at].1).map(|at| history[at].0).collect();
        steps.reverse();
        (least, Plan { steps, wrapped: end.0 })
    }
}

/// For p = `boxes`, at least 4. A remainder multiplies a carry by p, so it is only for sums that may be `loud`.
pub fn plan(shape: &Shape, boxes: usize, loud: bool) -> Plan {
    let planner = Planner { shape, width: boxes.ilog2() as usize, top: shape.heights.len() - 1 };
    let remainders = [boxes as u32 - 1, boxes as u32 + 1].into_iter().filter(|_| loud);
    remainders
        .map(|each| planner.search(Some(each)))
        .fold(planner.search(None), |best, each| if each.0 < best.0 { each } else { best })
        .1
}
