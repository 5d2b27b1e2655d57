//! `lathe.compiler.tfhe.mapping._mapper`: XOR-AND graphs in, lookups on sums out. `_mapper.pyi` describes it.

mod adders;
mod care;
mod counters;
mod cover;
mod emission;
mod funnels;
mod leaves;
mod logic;
mod mapped;
mod noise;
mod random;
mod rotations;
mod selectors;
mod truth;
mod ways;
mod weights;

use logic::{Heap, Literal, Logic, Node};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ways::Breadth;

/// Circuits of more nodes than this get fewer cuts, and fewer proofs that rows cannot occur.
const LARGE: usize = 6000;
const NARROW: Breadth = Breadth { cuts: 8, searched: 3, window: None };
const BROAD: Breadth = Breadth { cuts: 20, searched: truth::MOST_LEAVES, window: Some(64) };

#[pyclass(frozen)]
struct Structure {
    logic: Logic,
    heaps: Vec<Heap>,
}

#[pymethods]
impl Structure {
    #[new]
    fn new(inputs: usize, gates: Vec<(bool, Literal, Literal)>, outputs: Vec<Literal>) -> Structure {
        let gates = gates.into_iter().map(|(xor, a, b)| if xor { Node::Xor([a, b]) } else { Node::And([a, b]) });
        let nodes = std::iter::repeat_n(Node::Given, inputs + 1).chain(gates).collect();
        let logic = Logic { inputs, nodes, heaps: Vec::new(), outputs };
        Structure { heaps: adders::heaps(&logic), logic }
    }

    #[getter]
    fn tall_sums(&self) -> Vec<bool> {
        self.heaps.iter().map(adders::is_tall).collect()
    }

    fn by_rotations(&self, py: Python, sums: Vec<usize>, size: (usize, i64), shares: bool, effort: usize) -> Mapping {
        let (boxes, loudest) = size;
        py.detach(|| {
            let logic =
                self.logic.with_heaps(&sums.iter().map(|&number| self.heaps[number].clone()).collect::<Vec<_>>());
            let breadth = if logic.nodes.len() > LARGE { NARROW } else { BROAD };
            let mut solver = weights::Solver::new(boxes);
            let ways = ways::Ways::new(&logic, &mut solver, breadth);
            let mut cover = cover::Cover::new(&logic, &ways, solver, loudest, shares);
            cover.improve(effort, 2000);
            let mapped = emission::emit(&mut cover, loudest >= 16 * (boxes * boxes) as i64);
            Mapping(if shares { mapped.with_tables_joined() } else { mapped })
        })
    }

    fn by_selectors(&self, py: Python, widths: Vec<usize>) -> (f64, Mapping) {
        let cuts = if self.logic.nodes.len() > LARGE { 8 } else { 16 };
        let (cost, mapped) = py.detach(|| selectors::map(&self.logic, &widths, cuts));
        (cost, Mapping(mapped))
    }
}

#[pyclass(frozen)]
struct Mapping(mapped::Mapped);

type Argument = (Vec<(usize, i32)>, i32, usize);

#[pymethods]
impl Mapping {
    #[getter]
    fn rotations(&self) -> usize {
        self.0.rotations()
    }

    #[getter]
    fn boxes(&self) -> usize {
        self.0.boxes()
    }

    #[getter]
    fn load(&self) -> f64 {
        self.0.load()
    }

    fn quieted(&self, limit: f64) -> Mapping {
        Mapping(self.0.quieted(limit))
    }

    fn arguments(&self) -> Vec<Argument> {
        self.0.arguments.iter().map(|each| (each.sum.terms.clone(), each.sum.constant, each.modulus)).collect()
    }

    fn lookups<'py>(&self, py: Python<'py>) -> Vec<(Vec<usize>, usize, Bound<'py, PyBytes>)> {
        let bytes =
            |table: &[i16]| PyBytes::new(py, &table.iter().flat_map(|entry| entry.to_le_bytes()).collect::<Vec<_>>());
        self.0.lookups.iter().map(|each| (each.arguments.clone(), each.share, bytes(&each.table))).collect()
    }

    fn outputs(&self) -> Vec<usize> {
        self.0.outputs.clone()
    }
}

#[pymodule]
mod _mapper {
    #[pymodule_export]
    use super::{Mapping, Structure};
}
