//! Runs a whole graph a tile at a time, so that memory follows the tile and not the array.
//!
//! The outputs ask for their tiles in order, and a tile asks for the tiles that it reads, one after another. A tile is
//! made once, and dropped when its last reader has it. So a sum of a million lookups never holds more than a few
//! hundred of them. Inputs are not kept at all: each reader expands the ones that it needs. A ring of slots is one
//! tile, which holds its lookups packed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::body::{Body, Made};
use super::sections::{Read, Way};
use super::tiling::Tap;
use super::{Call, Device, Executor, Piece, Run, Term, Tile, TileId};
use crate::program::{Operation, RegionKind};
use crate::{Progress, Result, require};

/// The most terms that are listed for one call of [`Device::accumulate`].
const TERMS_AT_ONCE: usize = 1 << 20;

/// What a tile asks of another.
enum Need {
    /// The last state of a scan's tile before it.
    Previous,
    /// The first state of the carry at that position.
    Initial(usize),
    /// Some taps of the link at that position.
    Taps(usize, Vec<Tap>),
    /// A value of its own region, or some of the arguments or results of a ring.
    Within(Read, Range<usize>),
}

/// A tile that is waiting for those that it reads.
struct Waiting<D: Device> {
    id: TileId,
    /// How many of its section's reads it has begun.
    begun: usize,
    /// What the last of them has still to read, the next one last.
    needs: Vec<(TileId, Need)>,
    sums: HashMap<usize, D::Buffer>,
    /// The state of a scan, and the values that other sections of its region have made for it.
    state: Made<D>,
    /// What it has yet to pack, to bootstrap or to extract.
    pieces: Vec<(Arc<D::Buffer>, Range<usize>)>,
}

fn lent<D: Device>(pieces: &[(Arc<D::Buffer>, Range<usize>)]) -> Vec<Piece<'_, D::Buffer>> {
    pieces.iter().map(|(buffer, rows)| (&**buffer, rows.clone())).collect()
}

/// The tiles of a group of cases.
pub(super) struct Walk<'a, D: Device> {
    pub executor: &'a Executor<'a, D>,
    pub run: &'a Run,
    pub cases: Range<u64>,
    pub progress: Progress<'a>,
    /// How often each tile is still to be asked for.
    pub readers: BTreeMap<TileId, usize>,
    pub made: HashMap<TileId, Made<D>>,
}

impl<D: Device> Walk<'_, D> {
    pub fn tile(&self, id: TileId) -> Tile {
        self.executor.tiling.tile(self.executor.program.graph(), id, &self.cases)
    }

    /// Returns a tile if it has been made, and forgets it if this is its last reader.
    fn read(&mut self, id: TileId) -> Option<Made<D>> {
        let made = self.made.get(&id)?.clone();
        if let Some(left) = self.readers.get_mut(&id) {
            *left -= 1;
            if *left == 0 {
                self.made.remove(&id);
            }
        }
        Some(made)
    }

    /// A chain of tiles may be far deeper than a thread's stack, so this keeps its own.
    pub fn take(&mut self, wanted: TileId) -> Result<Made<D>> {
        let (&Executor { program, tiling, .. }, mut stack) = (self.executor, Vec::new());
        let begin = |id| {
            let needs = Vec::from_iter(tiling.previous(program.graph(), id).map(|previous| (previous, Need::Previous)));
            Waiting { id, begun: 0, needs, sums: HashMap::new(), state: HashMap::new(), pieces: vec![] }
        };
        stack.extend((!self.made.contains_key(&wanted)).then(|| begin(wanted)));
        while let Some(mut top) = stack.pop() {
            if let Some(&(source, _)) = top.needs.last() {
                let Some(made) = self.read(source) else {
                    stack.extend([top, begin(source)]);
                    continue;
                };
                self.absorb(&mut top, made)?;
            } else if let Some(&read) = tiling.sections[top.id.section].reads.get(top.begun) {
                top.begun += 1;
                if read.way == Way::Linked {
                    self.begin_link(&mut top, read)?;
                } else {
                    let pieces = tiling.pieces(program.graph(), top.id, read).rev();
                    top.needs.extend(pieces.map(|(from, rows)| (from, Need::Within(read, rows))));
                }
            } else {
                self.made.insert(top.id, self.finish(top)?);
                continue;
            }
            stack.push(top);
        }
        Ok(self.read(wanted).expect("it has been made"))
    }

    /// Lists what a link needs. What it reads of a source is made at once.
    fn begin_link(&self, waiting: &mut Waiting<D>, Read { position: link, section, .. }: Read) -> Result<()> {
        let Executor { machine, program, tiling, .. } = *self.executor;
        let graph = program.graph();
        let source = graph.operations[link].reads().next().expect("a link has a source");
        let (id, taps) = (waiting.id, tiling.taps(machine, graph, waiting.id, link)?);
        let (origin, size) = (&tiling.sections[section], tiling.sections[section].size);
        let beside = |number| tiling.beside(graph, id, section, number);
        if let Operation::Carry { .. } = graph.operations[link] {
            waiting.needs.extend(tiling.previous(graph, id).is_none().then(|| (beside(0), Need::Initial(link))));
        } else if origin.is_source {
            let by_lane: Vec<_> = taps.chunk_by(|a, b| a.lane == b.lane).collect();
            for some in by_lane.chunks(size as usize) {
                let tile = Tile { lanes: some.iter().map(|taps| taps[0].lane).collect(), cases: self.tile(id).cases };
                let body = Body { positions: &origin.body, wanted: &[source], tile: &tile, share: None };
                let made = self.executor.run_body(self.run, body, HashMap::new(), &|_| ())?;
                let taps = (0..).zip(some).flat_map(|(lane, taps)| taps.iter().map(move |&tap| Tap { lane, ..tap }));
                self.add_taps(waiting, link, &made[&source], taps)?;
            }
        } else {
            let by_tile = taps.chunk_by(|a, b| a.lane / size == b.lane / size).rev();
            waiting.needs.extend(by_tile.map(|taps| (beside(taps[0].lane / size), Need::Taps(link, taps.to_vec()))));
        }
        Ok(())
    }

    /// Takes what a tile needs next from the tile that has it, so that only one of its sources has to exist.
    fn absorb(&self, waiting: &mut Waiting<D>, made: Made<D>) -> Result<()> {
        let (operations, (from, need)) =
            (&self.executor.program.graph().operations, waiting.needs.pop().expect("it needs one"));
        let source = |link: usize| &made[&operations[link].reads().next().expect("a link has a source")];
        match need {
            Need::Previous => {
                let state =
                    made.iter().filter_map(|(at, value)| Some((at.checked_sub(operations.len())?, value.clone())));
                waiting.state.extend(state);
            }
            Need::Initial(carry) => drop(waiting.state.insert(carry, source(carry).clone())),
            Need::Taps(link, taps) => {
                let size = self.executor.tiling.sections[from.section].size;
                self.add_taps(
                    waiting,
                    link,
                    source(link),
                    taps.into_iter().map(|tap| Tap { lane: tap.lane % size, ..tap }),
                )?;
            }
            Need::Within(Read { position, way: Way::Kept, .. }, _) => {
                waiting.state.insert(position, made[&position].clone());
            }
            Need::Within(Read { position, way: Way::Packed, .. }, rows) => {
                waiting.pieces.push((source(position).clone(), rows));
            }
            Need::Within(Read { position, way, .. }, rows) => {
                waiting.pieces.push((made[&position].clone(), rows));
                if way == Way::Extracted && waiting.needs.is_empty() {
                    let tables = operations[position].slot_tables();
                    let extracted = self.executor.device.extract(tables, &lent::<D>(&waiting.pieces))?;
                    waiting.state.insert(position, Arc::new(extracted));
                    waiting.pieces.clear();
                }
            }
        }
        Ok(())
    }

    /// Adds taps, whose lanes are counted within `source`, to the value of a link.
    fn add_taps(
        &self,
        waiting: &mut Waiting<D>,
        link: usize,
        source: &D::Buffer,
        taps: impl Iterator<Item = Tap>,
    ) -> Result<()> {
        let Executor { program, tiling, device, machine } = *self.executor;
        let (graph, cases) = (program.graph(), self.tile(waiting.id).cases.count() as u64);
        let (origin, places, weights) = match &graph.operations[link] {
            Operation::Gather { source, places, .. } => (*source, *places as u64, None),
            Operation::Contract { source, places, weights, .. } => (*source, *places as u64, Some(weights)),
            _ => unreachable!("only they have taps"),
        };
        let (lanes, rows, source_rows) =
            (tiling.lanes(graph, waiting.id), graph.types[link].rows as u64, graph.types[origin].rows as u64);
        let [groups, count, columns] = weights.map_or([1; 3], |weights| weights.shape().map(|length| length as u64));
        let (mut total, mut terms, mut taps) = (self.sum_of(waiting, link)?, Vec::new(), taps.peekable());
        while let Some(Tap { lane: read, element, line, tap }) = taps.next() {
            let [element, line, tap] = [element, line, tap].map(u64::from);
            for lane in lanes.start.max(line * columns)..lanes.end.min((line + 1) * columns) {
                let at = (line % groups * count + tap % count) * columns + lane % columns;
                let (weight, first) = weights.map_or((1, tap * places), |weights| (weights.at(at as usize) as u64, 0));
                let copies = (0..cases).flat_map(|case| (0..places).map(move |place| (case, place)));
                terms.extend(copies.filter(|_| weight != 0).map(|(case, place)| Term {
                    to: (((lane - lanes.start) * cases + case) * rows + first + place) as u32,
                    from: ((read * cases + case) * source_rows + element * places + place) as u32,
                    weight,
                }));
            }
            if terms.len() >= TERMS_AT_ONCE || taps.peek().is_none() {
                machine.context.proceed()?;
                terms.sort_unstable_by_key(|term| (term.to, term.from));
                device.accumulate(graph.types[link].kind, &mut total, source, &terms)?;
                terms.clear();
            }
        }
        waiting.sums.insert(link, total);
        Ok(())
    }

    /// Takes what a link has added up so far.
    fn sum_of(&self, waiting: &mut Waiting<D>, link: usize) -> Result<D::Buffer> {
        let made = self.executor.program.graph().types[link];
        waiting
            .sums
            .remove(&link)
            .map_or_else(|| self.executor.device.zeros(made.kind, made.rows * self.tile(waiting.id).size()), Ok)
    }

    /// Runs the body of a tile that has read all it needs.
    fn finish(&self, mut waiting: Waiting<D>) -> Result<Made<D>> {
        let Executor { program, tiling, device, .. } = *self.executor;
        let (graph, section) = (program.graph(), &tiling.sections[waiting.id.section]);
        if let Some(position) = section.ring() {
            let made = if section.packs() {
                device.pack(&lent::<D>(&waiting.pieces))?
            } else {
                let call = Call { program, run: self.run, position, tile: &Tile::first(), share: None };
                device.run(&call, &Vec::from_iter(waiting.pieces.iter().map(|(packed, _)| &**packed)))?
            };
            (self.progress)(section.weight * tiling.arguments(graph, waiting.id, position).count() as u64);
            return Ok(HashMap::from([(position, Arc::new(made))]));
        }
        let (tile, mut given, mut carries) = (self.tile(waiting.id), HashMap::new(), Vec::new());
        for link in section.reads.iter().filter(|read| read.way == Way::Linked).map(|read| read.position) {
            match graph.operations[link] {
                Operation::Carry { following, .. } => carries.push((link, following)),
                _ => drop(given.insert(link, Arc::new(self.sum_of(&mut waiting, link)?))),
            }
        }
        if graph.regions[section.region].kind == RegionKind::Scan {
            require!(
                carries.iter().all(|(carry, _)| waiting.state.contains_key(carry)),
                "a worker's task lacks the state of its scan"
            );
            return self.scan(waiting, &given, &carries);
        }
        given.extend(waiting.state);
        let body = Body { positions: &section.body, wanted: &section.exported, tile: &tile, share: None };
        self.executor.run_body(self.run, body, given, self.progress)
    }

    /// Does the steps of a scan's tile. Each of `carries` comes with the value that is its next state.
    fn scan(&self, waiting: Waiting<D>, given: &Made<D>, carries: &[(usize, usize)]) -> Result<Made<D>> {
        let Executor { program, tiling, device, .. } = *self.executor;
        let (types, region, whole) =
            (&program.graph().types, &tiling.sections[waiting.id.section], self.tile(waiting.id));
        let wanted: Vec<_> = region.exported.iter().copied().chain(carries.iter().map(|carry| carry.1)).collect();
        let step_rows = |at: usize| types[at].rows * whole.size() / whole.lanes.len();
        let copy = |at: usize, total: &mut D::Buffer, to: usize, source: &D::Buffer, from: usize| {
            let rows = step_rows(at);
            let terms =
                (0..rows).map(|row| Term { to: (to * rows + row) as u32, from: (from * rows + row) as u32, weight: 1 });
            device.accumulate(types[at].kind, total, source, &terms.collect::<Vec<_>>())
        };
        let stacks =
            region.exported.iter().map(|&at| Ok((at, device.zeros(types[at].kind, types[at].rows * whole.size())?)));
        let (mut stacks, mut state) = (stacks.collect::<Result<Vec<_>>>()?, waiting.state);
        for (step, &lane) in whole.lanes.iter().enumerate() {
            for (&at, linked) in given {
                let mut own = device.zeros(types[at].kind, step_rows(at))?;
                copy(at, &mut own, 0, linked, step)?;
                state.insert(at, Arc::new(own));
            }
            let tile = Tile { lanes: vec![lane], cases: whole.cases.clone() };
            let body = Body { positions: &region.body, wanted: &wanted, tile: &tile, share: None };
            let made = self.executor.run_body(self.run, body, state, self.progress)?;
            stacks.iter_mut().try_for_each(|(at, stack)| copy(*at, stack, step, &made[at], 0))?;
            state = carries.iter().map(|&(carry, following)| (carry, made[&following].clone())).collect();
        }
        let last = state.into_iter().map(|(carry, value)| (types.len() + carry, value));
        Ok(stacks.into_iter().map(|(at, stack)| (at, Arc::new(stack))).chain(last).collect())
    }
}
