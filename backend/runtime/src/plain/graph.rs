//! A plain graph: named inputs, tables, nodes and outputs, checked once when it is read.

use indexmap::IndexMap;
use serde::Deserialize;

use super::array::{check_bits, check_shape};
use super::node::{Argument, Node, Op};
use super::{Array, Declared, Integer};
use crate::error::About;
use crate::format::json;
use crate::machine::{product, sum};
use crate::{Error, Result, invalid, require};

const MAX_NESTING: usize = 16;
const MAX_WORK: u64 = 1 << 40;
const MAX_PORT_ELEMENTS: u64 = 1 << 30;

/// How Python's callers get the outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Returns {
    Single,
    Tuple,
    #[default]
    Dict,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    #[serde(default)]
    pub start: Integer,
    pub values: Array,
}

/// A program on integers, in the JSON format of docs/reference/json-graph.md.
///
/// Its values are numbered: the inputs first, and then the nodes.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Graph {
    format: Option<String>,
    version: Option<u64>,
    #[serde(default)]
    pub(super) name: String,
    pub(crate) inputs: IndexMap<String, Declared>,
    #[serde(default)]
    pub(super) tables: IndexMap<String, Table>,
    #[serde(default)]
    pub(super) bodies: IndexMap<String, Graph>,
    #[serde(default)]
    pub(super) nodes: IndexMap<String, Node>,
    pub(super) outputs: IndexMap<String, String>,
    #[serde(default, rename = "returns")]
    _returns: Returns,
    #[serde(default)]
    lines: IndexMap<String, String>,
    #[serde(skip)]
    pub(super) derived: Derived,
}

#[derive(Clone, Default)]
pub(super) struct Derived {
    /// By value.
    pub shapes: Vec<Vec<usize>>,
    /// By value: the values that it reads.
    pub reads: Vec<Vec<usize>>,
    /// The values of the nodes, each after those that it reads.
    pub order: Vec<usize>,
    pub outputs: Vec<usize>,
    /// The nodes that run whether or not anything reads them: each `assume`, and each scan whose body has one.
    pub assumptions: Vec<usize>,
    pub steps: u64,
}

impl Graph {
    /// Reads and validates the text of a graph.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        let mut graph: Self = json::loads(text)?;
        graph.check().map(|()| graph)
    }

    pub fn inputs(&self) -> &IndexMap<String, Declared> {
        &self.inputs
    }

    pub(crate) fn check(&mut self) -> Result<()> {
        self.check_within(MAX_NESTING)
    }

    fn check_within(&mut self, nesting: usize) -> Result<()> {
        let known =
            self.format.as_deref().is_none_or(|it| it == "lathe-graph") && self.version.is_none_or(|it| it == 1);
        require!(known, "this Lathe reads graphs of the format lathe-graph, version 1");
        require!(nesting > 0 || self.bodies.is_empty(), "scans are nested more than {MAX_NESTING} deep");
        self.bodies.values_mut().try_for_each(|body| body.check_within(nesting - 1))?;
        for (name, declared) in &self.inputs {
            require!(!self.nodes.contains_key(name), "'{name}' names both an input and a node");
            declared.check().about(format_args!("input '{name}'"))?;
        }
        for Table { start, values } in self.tables.values() {
            check_bits(start.bits())?;
            require!(
                values.shape.len() == 1 && values.shape[0] > 0,
                "a table's values must be a flat list of one integer or more"
            );
        }
        self.nodes.iter_mut().try_for_each(|(name, node)| node.check().about(format_args!("node '{name}'")))?;
        self.link()?;
        self.infer_shapes()?;
        let Derived { shapes, outputs, steps, .. } = &self.derived;
        require!(*steps <= MAX_WORK, "the graph takes {steps} scalar steps, and the limit is {MAX_WORK}");
        let ports = (0..self.inputs.len()).chain(outputs.iter().copied());
        let size = sum(ports.map(|value| product(shapes[value].iter().copied())));
        require!(size <= MAX_PORT_ELEMENTS, "the inputs and outputs have {size} elements, over {MAX_PORT_ELEMENTS}");
        Ok(())
    }

    /// Numbers what each node and output reads, and orders the nodes.
    fn link(&mut self) -> Result<()> {
        let number = |name: &str, scan: bool| {
            let node = self.nodes.get_full(name);
            let is_scan = node.is_some_and(|(_, _, node)| node.op == Op::Scan);
            require!(
                scan == is_scan,
                "'{name}' cannot be read here: a 'result' node must read a scan, and no other node may"
            );
            let found = node.map(|(at, ..)| self.inputs.len() + at).or_else(|| self.inputs.get_index_of(name));
            found.ok_or_else(|| invalid!("'{name}' is neither an input nor a node"))
        };
        let mut reads = vec![Vec::new(); self.inputs.len()];
        for node in self.nodes.values() {
            reads.push(node.names().map(|name| number(name, node.op == Op::Result)).collect::<Result<_>>()?);
        }
        let outputs = self.outputs.values().map(|name| number(name, false)).collect::<Result<_>>()?;
        let order = in_order(&reads, self.inputs.len())?;
        self.derived = Derived { reads, order, outputs, ..Derived::default() };
        Ok(())
    }

    fn infer_shapes(&mut self) -> Result<()> {
        let mut shapes: Vec<_> = self.inputs.values().map(|declared| declared.shape.clone()).collect();
        shapes.resize(self.derived.reads.len(), Vec::new());
        let (mut steps, mut assumptions) = (0, Vec::new());
        for &value in &self.derived.order {
            let (node, mut reads) = (self.node(value), self.derived.reads[value].iter());
            let shape_of = |argument: &Argument| match argument {
                Argument::Name(_) => &shapes[*reads.next().expect("each name was numbered")][..],
                Argument::Number(_) => &[],
            };
            let given: Vec<_> = node.args.iter().map(shape_of).collect();
            let shape = self.shape_of(value, &given).map_err(|error| self.located(value, error))?;
            let body = node.body.as_ref().map(|name| &self.bodies[name].derived);
            let each_step = body.map(|body| body.steps.max(1)).zip(node.length);
            steps =
                sum([steps, each_step.map_or_else(|| node.work(&given, &shape), |(it, n)| product([it, n as u64]))]);
            if node.op == Op::Assume || body.is_some_and(|body| !body.assumptions.is_empty()) {
                assumptions.push(value);
            }
            shapes[value] = shape;
        }
        self.derived = Derived { shapes, steps, assumptions, ..std::mem::take(&mut self.derived) };
        Ok(())
    }

    /// A scan has the empty shape.
    fn shape_of(&self, value: usize, given: &[&[usize]]) -> Result<Vec<usize>> {
        let node = self.node(value);
        require!(node.table.as_ref().is_none_or(|name| self.tables.contains_key(name)), "its table is not in 'tables'");
        if let Some(index) = node.index {
            let scan = self.derived.reads[value].first().ok_or_else(|| invalid!("it must read a scan"))?;
            let (body, carries, _, length) = self.scan(self.node(*scan))?;
            let output = body.derived.outputs.get(index).ok_or_else(|| invalid!("the scan has no result {index}"))?;
            let shape = [&[length][..usize::from(index >= carries)], &body.derived.shapes[*output]].concat();
            return check_shape(&shape).map(|_| shape);
        }
        if node.op != Op::Scan {
            return node.result_shape(given);
        }
        let (body, carries, sliced, length) = self.scan(node)?;
        let Derived { shapes, outputs, .. } = &body.derived;
        let counted = carries.saturating_add(sliced) <= given.len() && given.len() == body.inputs.len();
        require!(counted && carries <= outputs.len() && length > 0, "its arguments do not fit its body");
        for (at, (given, own)) in given.iter().zip(shapes).enumerate() {
            let wanted = [&[length][..usize::from((carries..carries + sliced).contains(&at))], own].concat();
            require!(
                *given == wanted && (at >= carries || shapes[outputs[at]] == *own),
                "a shape does not fit its body"
            );
        }
        Ok(Vec::new())
    }

    /// The body of a scan, its carries, its sliced arrays and its length.
    pub(super) fn scan(&self, node: &Node) -> Result<(&Graph, usize, usize, usize)> {
        let parts = || Some((self.bodies.get(node.body.as_ref()?)?, node.carries?, node.sliced?, node.length?));
        parts().ok_or_else(|| invalid!("its body is not in 'bodies'"))
    }

    pub(super) fn node(&self, value: usize) -> &Node {
        &self.nodes[value - self.inputs.len()]
    }

    /// Sets an error at the line that a node was written on.
    pub(crate) fn located(&self, value: usize, error: Error) -> Error {
        let Error::Invalid(message) = error else { return error };
        let (name, node) = self.nodes.get_index(value - self.inputs.len()).expect("it is a node");
        let source = node.source.clone().unwrap_or_else(|| format!("node '{name}'"));
        let (headline, details) = message.split_once('\n').unwrap_or((&message, ""));
        let quoted = self.lines.get(&source).map(|text| format!("\n    {text}")).unwrap_or_default();
        invalid!("{source}: {headline}{quoted}{}", details.lines().flat_map(|line| ["\n  ", line]).collect::<String>())
    }

    /// The elements of each output.
    pub(crate) fn output_sizes(&self) -> impl Iterator<Item = u64> {
        self.derived.outputs.iter().map(|&value| product(self.derived.shapes[value].iter().copied()))
    }

    /// Says of each value whether it depends on an input that passes the test.
    pub(super) fn depends(&self, test: impl Fn(&str) -> bool) -> Vec<bool> {
        let mut found: Vec<_> = self.inputs.keys().map(|name| test(name)).collect();
        found.resize(self.derived.reads.len(), false);
        for &value in &self.derived.order {
            found[value] = self.derived.reads[value].iter().any(|&read| found[read]);
        }
        found
    }

    /// Lists each assumption with the inputs that it depends on, which are sorted.
    pub(crate) fn inputs_of_assumptions(&self) -> Vec<(usize, Vec<&str>)> {
        let mut found: Vec<_> = self.derived.assumptions.iter().map(|&value| (value, Vec::new())).collect();
        for name in self.inputs.keys() {
            let reads = self.depends(|other| other == name);
            found.iter_mut().filter(|(value, _)| reads[*value]).for_each(|(_, names)| names.push(name.as_str()));
        }
        found.iter_mut().for_each(|(_, names)| names.sort_unstable());
        found
    }
}

/// Orders the values from `first` on, so that each comes after those that it reads.
fn in_order(reads: &[Vec<usize>], first: usize) -> Result<Vec<usize>> {
    let (mut order, mut path) = (Vec::new(), Vec::new());
    let mut done: Vec<_> = (0..reads.len()).map(|value| value < first).collect();
    let mut started = done.clone();
    for root in first..reads.len() {
        let mut next = Some(root);
        loop {
            match next {
                Some(value) if done[value] => {}
                Some(value) => {
                    require!(!std::mem::replace(&mut started[value], true), "the graph has a cycle");
                    path.push((value, reads[value].iter()));
                }
                None => {
                    let (value, _) = path.pop().expect("it has just been read");
                    done[value] = true;
                    order.push(value);
                }
            }
            let Some((_, pending)) = path.last_mut() else { break };
            next = pending.next().copied();
        }
    }
    Ok(order)
}
