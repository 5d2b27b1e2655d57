//! Derives what a graph's operations ask of the keys, and the type of each value, and refuses any that does not fit.

use std::collections::HashSet;

use super::ring_parameters::MOST_LEVELS;
use super::{FheGraph, Form, Kind, NO_SELECTOR, Operation, Port, RegionKind, Secret, State, Type, Variant};
use crate::error::About;
use crate::machine::{product, sum};
use crate::{Result, invalid, require};

const MOST_PARTS: usize = 100;

/// How the encrypted tables of a part are made and read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    ByKey,
    ByTraces,
    Rgsw,
}

/// What the operations ask of one parameter set and its keys.
#[derive(Clone, Default)]
pub struct KeyDomain {
    pub has_small: bool,
    pub rotates: bool,
    /// The origin and the target of each key switch that leads to its small secret.
    pub switches: HashSet<(Secret, Secret)>,
    /// The boxes of an encrypted table, or 0 if there is none.
    pub packed_boxes: usize,
    /// Whether it has GGSW ciphertexts, whether any come from circuit bootstraps, and whether any come packed.
    pub selects: bool,
    pub converts: bool,
    pub traces: bool,
    pub multiplies: bool,
    pub packing: Option<Packing>,
}

fn domain(domains: &mut Vec<KeyDomain>, secret: Secret) -> Result<&mut KeyDomain> {
    let part = usize::from(secret.part());
    require!(part < MOST_PARTS && secret != Secret::Ring, "an operation names a secret key that does not exist");
    domains.resize(domains.len().max(part + 1), KeyDomain::default());
    domains[part].has_small |= !secret.is_large();
    Ok(&mut domains[part])
}

pub fn key_domains(graph: &FheGraph) -> Result<Vec<KeyDomain>> {
    use Operation::*;
    let domains = &mut vec![KeyDomain::default(); usize::from(graph.ring_size == 0)];
    graph.input_secrets.values().try_for_each(|&secret| domain(domains, secret).map(drop))?;
    for op in &graph.operations {
        let secret = match *op {
            Linear { secret, .. } => secret,
            KeySwitch { origin, target, .. } => domain(domains, origin).map(|_| target)?,
            _ => match op.part() {
                Some(part) => Secret::Large(part),
                None => continue,
            },
        };
        let part = domain(domains, secret)?;
        part.rotates |= op.rotation().is_some();
        match op {
            KeySwitch { origin, target, .. } => drop(part.switches.insert((*origin, *target))),
            InputBits { names, .. } => {
                part.selects = true;
                part.traces |=
                    names.iter().filter_map(|name| graph.inputs.get(name)).any(|it| it.form() == Form::PackedGgsw);
            }
            CircuitBootstrap { .. } => (part.rotates, part.selects, part.converts) = (true, true, true),
            TensorProduct { .. } => part.multiplies = true,
            RotateRgsw { .. } => part.packing = Some(Packing::Rgsw),
            Pack { rows, by_trace, .. } => {
                part.packed_boxes = part.packed_boxes.max(rows.shape()[1]);
                part.packing.get_or_insert(if *by_trace { Packing::ByTraces } else { Packing::ByKey });
            }
            _ => {}
        }
    }
    if graph.reuse.as_ref().is_some_and(|reuse| reuse.selects) {
        let first = domain(domains, Secret::Large(0))?;
        (first.selects, first.converts) = (true, true);
    }
    Ok(std::mem::take(domains))
}

pub fn types(graph: &FheGraph) -> Result<Vec<Type>> {
    let mut inference = Inference { graph, types: Vec::new(), factors: Vec::new() };
    for (position, op) in graph.operations.iter().enumerate() {
        inference.add(position, op).about(format_args!("operation {position}"))?;
    }
    Ok(inference.types)
}

struct Inference<'a> {
    graph: &'a FheGraph,
    types: Vec<Type>,
    /// Whether each value is made of inputs and bootstraps on clear tables alone, as the factor of a product must be.
    factors: Vec<bool>,
}

fn below(indices: &[u32], count: impl TryInto<u64>) -> Result<()> {
    let count = count.try_into().unwrap_or(u64::MAX);
    require!(indices.iter().all(|&index| u64::from(index) < count), "an index is out of range");
    Ok(())
}

fn common(lengths: &[usize]) -> Result<usize> {
    require!(lengths.iter().all(|&length| length == lengths[0]), "its arrays differ in length");
    Ok(lengths[0])
}

fn typed(kind: Kind, rows: impl TryInto<usize>) -> Result<Type> {
    Ok(Type { kind, rows: rows.try_into().map_err(|_| invalid!("it has too many rows"))? })
}

impl Inference<'_> {
    fn add(&mut self, position: usize, op: &Operation) -> Result<()> {
        use Operation::*;
        let start = self.graph.regions[self.graph.region_of(position)].start;
        require!(op.reads().all(|source| source < position), "it reads a later value, which is not computed yet");
        require!(
            op.reads().all(|source| (source < start) == op.is_link()),
            "it reads a value from a region that it cannot reach"
        );
        require!(
            op.publics().all(|index| self.graph.public_ranges.contains_key(&index)),
            "a public value has no range"
        );
        let sources: Vec<_> = op.reads().map(|source| self.types[source]).collect();
        let made = match (op.packed_label(), op.part()) {
            (Some(label), _) => typed(Kind::Packed(self.packed(op, label, &sources)?), 1),
            (_, Some(part)) => self.in_ring(op, part, &sources),
            _ => self.linear(position, op, &sources),
        };
        self.types.push(made?);
        self.factors.push(match op {
            Linear { .. } | Scale { .. } => op.reads().all(|source| self.factors[source]),
            _ => matches!(op, Input { .. } | Plain { .. } | Rotate { .. } | MultiValue { .. }),
        });
        Ok(())
    }

    /// The port and the secret of an input, which must be sent in one of those forms.
    fn input(&self, name: &str, forms: &[Form]) -> Result<(&Port, Secret)> {
        let port = self.graph.inputs.get(name).ok_or_else(|| invalid!("there is no input '{name}'"))?;
        require!(forms.contains(&port.form()), "input '{name}' is sent in another form");
        Ok((port, self.graph.input_secrets.get(name).copied().unwrap_or(Secret::Ring)))
    }

    /// How many tables a selector chooses among.
    fn span(&self, selector: i64) -> Result<u64> {
        let Some((low, high)) = self.graph.public_ranges.get(&(selector as u64)).filter(|_| selector != NO_SELECTOR)
        else {
            return Ok(1);
        };
        let span = (high - low).to_i64().filter(|span| (0..1 << 32).contains(span));
        span.map(|span| span as u64 + 1).ok_or_else(|| invalid!("a selector has no range"))
    }

    fn linear(&self, position: usize, op: &Operation, sources: &[Type]) -> Result<Type> {
        use Operation::*;
        let (graph, lanes) = (self.graph, self.graph.lanes(position));
        let secret = || sources[0].secret().ok_or_else(|| invalid!("it reads a ciphertext under a wrong key"));
        match op {
            Input { name } => {
                let ((port, secret), times) = (self.input(name, &[Form::Lwe])?, product([lanes, graph.cases]));
                require!(port.rows() % times == 0, "the input does not divide evenly among its lanes");
                typed(Kind::Lwe(secret), port.rows() / times)
            }
            Unpack { name, positions } => {
                let (port, secret) = self.input(name, &[Form::Glwe])?;
                below(positions, port.rows())?;
                typed(Kind::Lwe(secret), positions.len())
            }
            Plain { values, scales, moduli } => {
                require!(moduli.iter().all(|&modulus| modulus > 0), "a modulus is not positive");
                typed(Kind::Plain, common(&[values.len(), scales.len(), moduli.len()])?)
            }
            Linear { secret, sources: positions, starts, columns, weights, constants } => {
                let kinds = [Kind::Plain, Kind::Lwe(*secret)];
                require!(
                    sources.iter().all(|source| kinds.contains(&source.kind)),
                    "it reads a kind of ciphertext that it does not accept"
                );
                require!(positions.iter().collect::<HashSet<_>>().len() == sources.len(), "it lists a value twice");
                below(columns, sum(sources.iter().map(|source| source.rows)))?;
                let (rows, entries) =
                    (common(&[constants.len() + 1, starts.len()])? - 1, common(&[columns.len(), weights.len()])?);
                require!(
                    starts[0] == 0 && starts[rows] as usize == entries && starts.is_sorted(),
                    "its rows are out of order"
                );
                typed(kinds[1], rows)
            }
            Gather { source, places, taps } | Contract { source, places, taps, .. } => {
                taps.check()?;
                let elements =
                    sources[0].rows.checked_div(*places).filter(|elements| elements * places == sources[0].rows);
                let size = elements.map(|elements| product([elements as u64, graph.lanes(*source)]));
                require!(size == Some(taps.source_size), "its taps do not fit its source");
                let (columns, rows) = match op {
                    Contract { weights, .. } => {
                        let [groups, count, columns] = weights.shape();
                        require!(groups > 0 && [1, taps.count()].contains(&count), "its weights do not fit its taps");
                        (columns as u64, *places as u64)
                    }
                    _ => (1, product([taps.count(), *places])),
                };
                require!(product([taps.lanes, columns]) == lanes, "it does not fit its region");
                typed(Kind::Lwe(secret()?), rows)
            }
            Carry { source, .. } => {
                let in_scan = graph.regions[graph.region_of(position)].kind == RegionKind::Scan;
                require!(in_scan && graph.lanes(*source) == 1, "only a scan has a state");
                secret().map(|_| sources[0])
            }
            Scale { factors, .. } => typed(Kind::Lwe(secret()?), common(&[factors.len(), sources[0].rows])?),
            Halve { .. } if secret()?.is_large() => Ok(sources[0]),
            KeySwitch { origin, target, .. } if secret()? == *origin && origin != target && !target.is_large() => {
                typed(Kind::Lwe(*target), sources[0].rows)
            }
            _ => Err(invalid!("it reads a ciphertext under a wrong key")),
        }
    }

    fn in_ring(&self, op: &Operation, part: u8, sources: &[Type]) -> Result<Type> {
        use Operation::*;
        let (graph, large, domain) = (self.graph, Secret::Large(part), &self.graph.parts[usize::from(part)]);
        let reads = |kind: Option<Kind>, rows: &[u32], labels: &[u32]| {
            require!(Some(sources[0].kind) == kind, "it reads a ciphertext under a wrong key");
            below(rows, sources[0].rows).and(below(labels, graph.labels.len()))
        };
        let (rotated, lwe, ggsw) = (graph.rotated(part).map(Kind::Lwe), Kind::Lwe(large), Kind::Ggsw(part));
        let (kind, rows) = match op {
            InputBits { names, inputs, positions, labels, .. } => {
                below(inputs, names.len()).and(below(labels, graph.labels.len()))?;
                let ports = names.iter().map(|name| self.input(name, &[Form::Ggsw, Form::PackedGgsw]));
                let ports = ports
                    .map(|found| found.map(|(port, secret)| (port.rows() / graph.cases, secret)))
                    .collect::<Result<Vec<_>>>()?;
                require!(
                    !ports.is_empty() && ports.iter().all(|port| port.1 == large),
                    "it reads a ciphertext under a wrong key"
                );
                inputs
                    .iter()
                    .zip(positions.iter())
                    .try_for_each(|(&input, &at)| below(&[at], ports[input as usize].0))?;
                return typed(ggsw, common(&[inputs.len(), positions.len(), labels.len()])?);
            }
            CircuitBootstrap { labels, paired, .. } => {
                reads(rotated, &[], labels)?;
                (ggsw, common(&[labels.len(), sources[0].rows])? * (1 + usize::from(*paired)))
            }
            VerticalPacking { bits, tables, selectors, units, .. } => {
                reads(Some(ggsw), bits, &[]).and(below(tables, graph.tables.len()))?;
                for (&table, &selector) in tables.iter().zip(selectors.iter()) {
                    let [lines, entries] = graph.tables[table as usize].shape();
                    let fits = lines as u64 == self.span(selector)? && entries.is_power_of_two();
                    require!(fits && entries.ilog2() as usize == bits.shape()[1], "a table has the wrong size");
                }
                (lwe, common(&[bits.shape()[0], tables.len(), selectors.len(), units.len()])?)
            }
            ReadTable { bits, name, starts, .. } => {
                reads(Some(ggsw), bits, &[])?;
                let ((port, secret), entries) = (self.input(name, &[Form::Glwe])?, 1u64 << bits.shape()[1].min(40));
                let inside =
                    |&start: &u32| u64::from(start) % entries == 0 && u64::from(start) + entries <= port.rows();
                require!(
                    secret == large && entries > 1 && starts.iter().all(inside),
                    "it reads outside its secret table, or under a wrong key"
                );
                (lwe, common(&[bits.shape()[0], starts.len()])?)
            }
            CmuxDiagrams { source, ends, labels, .. } => {
                reads(Some(ggsw), &[], labels).and(common(&[ends.len(), labels.len()]))?;
                require!(graph.lanes(*source) == 1, "it cannot have several lanes");
                let diagrams = op.diagrams().ok_or_else(|| invalid!("a node needs a selector and two choices"))?;
                (lwe, diagrams.rows(sources[0].rows)?)
            }
            TensorProduct { source, rows, moduli, labels, .. } => {
                reads(Some(lwe), rows, labels)?;
                require!(self.factors[*source], "its factors have an unknown kind of noise");
                require!(rows.shape()[1] == 2, "each product needs two factors");
                require!(moduli.iter().all(|modulus| (1..=1 << 61).contains(modulus)), "a modulus is out of range");
                (lwe, common(&[rows.shape()[0], moduli.len(), labels.len()])?)
            }
            Slots { source, digits, tables, labels, .. } => {
                reads(Some(lwe), &[], labels)?;
                let in_map = graph.regions[graph.region_of(*source)].kind == RegionKind::Map;
                require!(
                    part == 0 && in_map && graph.reuse.is_none(),
                    "the pattern slots cannot be used in this part of the program"
                );
                let bits = sum(digits.iter().map(|digit| digit.0));
                let fits = bits <= 48 && digits.last().is_some_and(|last| tables.shape()[1] as u64 == 1 << last.0);
                require!(fits, "its tables do not fit its digits");
                (lwe, product([common(&[labels.len(), sources[0].rows])?, tables.shape()[0]]) as usize)
            }
            Pack { source, rows, by_trace, .. } => {
                reads(Some(lwe), rows, &[])?;
                require!(
                    graph.operations[*source].rotation().is_some(),
                    "it packs ciphertexts that are not the results of a blind rotation"
                );
                let alike =
                    rows.shape()[1] == domain.packed_boxes && *by_trace == (domain.packing != Some(Packing::ByKey));
                require!(
                    alike && !domain.selects && !domain.multiplies,
                    "it needs a key that its parameter set does not have"
                );
                require!(domain.packed_boxes.is_power_of_two(), "its boxes are not a power of two");
                (Kind::Glwe(part), rows.shape()[0])
            }
            _ => {
                let rotation = op.rotation().expect("every other operation in the ring is one");
                reads(rotated, rotation.rows, rotation.labels)?;
                require!(
                    (1..=1 << 30).contains(&rotation.boxes),
                    "its blind rotation tells apart too many messages, or none"
                );
                let rows = product([common(&[rotation.rows.len(), rotation.labels.len()])?, rotation.results]);
                self.check_tables(op, typed(Kind::Glwe(part), rows)?, sources)?;
                (lwe, rows as usize)
            }
        };
        require!(rows > 0, "it has no rows");
        typed(kind, rows)
    }

    /// Checks the tables of a rotation, which have the type `encrypted` if they are a value.
    fn check_tables(&self, op: &Operation, encrypted: Type, sources: &[Type]) -> Result<()> {
        let rotation = op.rotation().expect("it is one");
        let (shape, choices, selectors, offsets) = match op {
            Operation::Rotate { tables, choices, selectors, offsets, extension, companion, .. } => {
                require!((1..=4096).contains(extension) && *companion <= 3, "its extension is out of range");
                (tables.shape(), choices, selectors, offsets)
            }
            Operation::MultiValue { steps, choices, selectors, offsets, .. } => {
                (steps.shape(), choices, selectors, offsets)
            }
            _ => {
                let boxes = self.graph.parts[usize::from(rotation.part)].packed_boxes;
                require!(
                    sources[1] == encrypted && boxes.is_multiple_of(rotation.boxes),
                    "its tables do not fit its rows"
                );
                return Ok(());
            }
        };
        require!(shape[..2] == offsets.shape() && shape[2] == rotation.boxes, "its tables have the wrong shape");
        common(&[rotation.rows.len(), choices.len(), selectors.len()])?;
        for (&choice, &selector) in choices.iter().zip(selectors.iter()) {
            require!(u64::from(choice) + self.span(selector)? <= shape[0] as u64, "an index is out of range");
        }
        Ok(())
    }

    fn packed(&self, op: &Operation, label: usize, sources: &[Type]) -> Result<State> {
        use Operation::*;
        let (graph, states) = (self.graph, || sources.iter().map(|source| source.state()));
        let fits = match op {
            SlotInput { name, block, .. } => *block < self.input(name, &[Form::Slots])?.0.blocks.len(),
            Combine { weights, .. } => !weights.is_empty() && weights.len() == sources.len(),
            AddPlain { plaintext, .. } | MultiplyPlain { plaintext, .. } => *plaintext < graph.plaintexts.len(),
            RotateSlots { distance, .. } => (1..graph.ring_size).contains(distance),
            SwitchModulus { level, .. } => *level < MOST_LEVELS,
            _ => true,
        };
        require!(fits && label < graph.labels.len(), "an operand does not fit the operation");
        let State { level, raised, .. } = states().next().unwrap_or_default();
        let quadratic = states().any(|state| state.quadratic);
        require!(states().all(|state| state.level == level), "its sources are at different levels");
        if matches!(op, Refresh { .. }) || matches!(op, SlotInput { .. }) && graph.reuse.is_some() {
            require!(!raised && !quadratic, "its source needs a relinearization or a modulus switch first");
            let plan = graph.refresh.as_ref().ok_or_else(|| invalid!("the program has no plan for a refresh"))?;
            plan.check(plan.ring_size, &[])?;
            return Ok(State { level: plan.top(), ..State::default() });
        }
        if let SlotInput { .. } | Combine { .. } | AddPlain { .. } = op {
            require!(states().all(|state| state.raised == raised), "its sources have different factors");
            return Ok(State { level, raised, quadratic });
        }
        require!(quadratic == matches!(op, Relinearize { .. }), "its source has the wrong number of polynomials");
        Ok(match *op {
            Relinearize { .. } | RotateSlots { .. } => State { level, raised, quadratic: false },
            SwitchModulus { level: reached, .. } => {
                require!(graph.variant != Variant::Ss, "the ss variant cannot switch modulus");
                require!(level < reached && (!raised || reached == level + 1), "it cannot reach that level");
                State { level: reached, ..State::default() }
            }
            _ => {
                // At level 0 both factors are 1.
                require!(level == 0 || states().all(|state| !state.raised), "a source needs a modulus switch first");
                State {
                    level,
                    raised: true,
                    quadratic: matches!(op, Multiply { .. }) && graph.variant == Variant::Standard,
                }
            }
        })
    }
}
