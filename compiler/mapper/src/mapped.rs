//! The result: lookups on sums of wires. The inputs are the first wires, and each lookup makes one more.

/// A weighted sum of wires and a constant. Its terms are sorted, and none is zero.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    pub terms: Vec<(usize, i32)>,
    pub constant: i32,
}

impl Sum {
    pub fn of(wire: usize) -> Sum {
        Sum { terms: vec![(wire, 1)], constant: 0 }
    }

    pub fn new<'a>(mut constant: i32, parts: impl IntoIterator<Item = (&'a Sum, i32)>) -> Sum {
        let mut all = Vec::new();
        for (part, factor) in parts {
            constant += factor * part.constant;
            all.extend(part.terms.iter().map(|&(wire, weight)| (wire, factor * weight)));
        }
        all.sort_unstable();
        let total = |run: &[(usize, i32)]| (run[0].0, run.iter().map(|term| term.1).sum());
        Sum { terms: all.chunk_by(|a, b| a.0 == b.0).map(total).filter(|term| term.1 != 0).collect(), constant }
    }

    /// The bit that this is, or with `flip` odd, its complement.
    pub fn flipped(&self, flip: usize) -> Sum {
        Sum::new(flip as i32 & 1, [(self, 1 - 2 * (flip as i32 & 1))])
    }

    /// With the lightest weights that give the same residue.
    pub fn modulo(mut self, modulus: usize) -> Sum {
        let modulus = modulus as i32;
        self.terms
            .iter_mut()
            .for_each(|(_, weight)| *weight = modulus / 2 - (modulus / 2 - *weight).rem_euclid(modulus));
        self.terms.retain(|term| term.1 != 0);
        Sum { constant: self.constant.rem_euclid(modulus), ..self }
    }
}

/// A sum, of which only the residue counts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Argument {
    pub sum: Sum,
    pub modulus: usize,
}

impl Argument {
    pub fn parity(sum: Sum) -> Argument {
        Argument { sum: sum.modulo(2), modulus: 2 }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// One for a blind rotation, or the bits of an index, the highest first.
    pub arguments: Vec<usize>,
    /// Lookups on one argument with the same share come from one rotation.
    pub share: usize,
    pub table: Vec<i16>,
}

#[derive(Clone, Default)]
pub struct Mapped {
    pub inputs: usize,
    pub arguments: Vec<Argument>,
    pub lookups: Vec<Lookup>,
    /// Their arguments, modulo 2.
    pub outputs: Vec<usize>,
}

impl Mapped {
    pub fn argument(&mut self, argument: Argument) -> usize {
        self.arguments.push(argument);
        self.arguments.len() - 1
    }

    /// Returns its wire.
    pub fn lookup(&mut self, lookup: Lookup) -> usize {
        self.lookups.push(lookup);
        self.inputs + self.lookups.len() - 1
    }

    pub fn maker(&self, wire: usize) -> Option<&Lookup> {
        self.lookups.get(wire.checked_sub(self.inputs)?)
    }

    fn without_constants(&self, mut lookup: Lookup) -> Lookup {
        let mut stride = 1;
        for place in (0..lookup.arguments.len()).rev() {
            let Argument { sum, modulus } = &self.arguments[lookup.arguments[place]];
            if sum.terms.is_empty() {
                lookup.table = lookup
                    .table
                    .chunks(stride)
                    .skip(sum.constant as usize)
                    .step_by(*modulus)
                    .flatten()
                    .copied()
                    .collect();
                lookup.arguments.remove(place);
            } else {
                stride *= modulus;
            }
        }
        lookup
    }

    /// Only what the outputs need, with each lookup after those that it reads, and no two arguments or lookups alike.
    pub fn pruned(&self) -> Mapped {
        let mut kept = Mapped { inputs: self.inputs, ..Mapped::default() };
        let mut wires: Vec<_> =
            (0..self.inputs + self.lookups.len()).map(|wire| (wire < self.inputs).then(|| Sum::of(wire))).collect();
        let mut numbers: Vec<Option<usize>> = vec![None; self.arguments.len()];
        let (mut arguments, mut lookups) = (rustc_hash::FxHashMap::default(), rustc_hash::FxHashMap::default());
        let mut pending: Vec<_> = self.outputs.iter().rev().copied().collect();
        while let Some(&number) = pending.last() {
            let (Argument { sum, modulus }, before) = (&self.arguments[number], pending.len());
            for &(wire, _) in sum.terms.iter().filter(|_| numbers[number].is_none()) {
                if let Some(old) = self.maker(wire).filter(|_| wires[wire].is_none()) {
                    pending.extend(old.arguments.iter().filter(|&&read| numbers[read].is_none()));
                    if let Some(read) = old.arguments.iter().map(|&read| numbers[read]).collect() {
                        let new = kept.without_constants(Lookup { arguments: read, ..old.clone() });
                        wires[wire] = Some(if new.table.iter().all(|&entry| entry == new.table[0]) {
                            Sum { terms: Vec::new(), constant: new.table[0].into() }
                        } else {
                            Sum::of(*lookups.entry(new.clone()).or_insert_with(|| kept.lookup(new)))
                        });
                    }
                }
            }
            if pending.len() == before && numbers[pending.remove(before - 1)].is_none() {
                let terms = sum.terms.iter().flat_map(|&(wire, weight)| wires[wire].as_ref().map(|new| (new, weight)));
                let new = Argument { sum: Sum::new(sum.constant, terms).modulo(*modulus), modulus: *modulus };
                numbers[number] = Some(*arguments.entry(new.clone()).or_insert_with(|| kept.argument(new)));
            }
        }
        kept.outputs = self.outputs.iter().flat_map(|&output| numbers[output]).collect();
        // What has just cancelled or become constant may have been the only reader of something else.
        if (kept.arguments.len(), kept.lookups.len()) == (self.arguments.len(), self.lookups.len()) {
            kept
        } else {
            kept.pruned()
        }
    }
}
