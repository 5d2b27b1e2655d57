//! Runs a plain graph exactly, within the machine's memory.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

use super::array::{check_bits, element_name};
use super::node::{Argument, Node, Op, Outside};
use super::shapes::{along, positions, spread, strides_of};
use super::{Array, Graph, Integer, Values, checked_inputs};
use crate::{Error, Machine, Result, invalid, require};

const MAX_PLAIN_WORK: u64 = 1 << 32;

impl Graph {
    /// Checks the inputs, and computes the outputs.
    pub fn evaluate(&self, machine: &Machine, values: &Values) -> Result<Values> {
        let values = checked_inputs(machine, &self.inputs, values, false)?;
        let evaluator = Evaluator { machine, held: Cell::new(0) };
        let outputs = evaluator.start(self, &values, &self.derived.assumptions, &self.derived.outputs)?;
        let copies = outputs.iter().map(|value| value.bytes).sum();
        machine.less(evaluator.held.get()).require_memory("the unencrypted values", copies)?;
        Ok(self.outputs.keys().cloned().zip(outputs.iter().map(|value| value.array.clone())).collect())
    }

    /// Checks the assumptions that depend on no other inputs than these, which are held to their ranges already.
    pub(crate) fn check_assumptions(&self, machine: &Machine, values: &Values) -> Result<()> {
        let unknown = self.depends(|name| !values.contains_key(name));
        let known: Vec<_> = self.derived.assumptions.iter().copied().filter(|&value| !unknown[value]).collect();
        Evaluator { machine, held: Cell::new(0) }.start(self, values, &known, &[]).map(drop)
    }
}

/// An array, which counts toward the evaluator's memory while it lives.
struct Counted<'a> {
    array: Array,
    bytes: u64,
    held: &'a Cell<u64>,
}

impl Deref for Counted<'_> {
    type Target = Array;

    fn deref(&self) -> &Array {
        &self.array
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.held.set(self.held.get() - self.bytes);
    }
}

type Value<'a> = Rc<Counted<'a>>;

/// The nodes that a run needs, in order, and how often each value is read.
struct Plan {
    order: Vec<usize>,
    readers: Vec<usize>,
}

impl Plan {
    fn new(graph: &Graph, checked: &[usize], outputs: &[usize]) -> Self {
        let mut readers = vec![0; graph.derived.reads.len()];
        checked.iter().chain(outputs).for_each(|&value| readers[value] += 1);
        for &value in graph.derived.order.iter().rev() {
            if readers[value] > 0 {
                graph.derived.reads[value].iter().for_each(|&read| readers[read] += 1);
            }
        }
        Self { order: graph.derived.order.iter().copied().filter(|&value| readers[value] > 0).collect(), readers }
    }
}

struct Evaluator<'a> {
    machine: &'a Machine,
    held: Cell<u64>,
}

impl Evaluator<'_> {
    fn start(&self, graph: &Graph, values: &Values, checked: &[usize], outputs: &[usize]) -> Result<Vec<Value<'_>>> {
        let (plan, steps) = (Plan::new(graph, checked, outputs), graph.derived.steps);
        let short = steps <= MAX_PLAIN_WORK || plan.order.is_empty();
        require!(short, "{} takes {steps} scalar steps, and the limit for a plain run is {MAX_PLAIN_WORK}", graph.name);
        let inputs =
            graph.inputs.keys().map(|name| values.get(name).iter().map(|it| self.copy(&it.shape, &it.items)).collect());
        self.run(graph, &plan, inputs.collect::<Result<_>>()?, outputs)
    }

    /// Each value is held as a list, since a scan has several results.
    fn run<'a>(
        &'a self,
        graph: &Graph,
        plan: &Plan,
        mut held: Vec<Vec<Value<'a>>>,
        outputs: &[usize],
    ) -> Result<Vec<Value<'a>>> {
        let mut readers = plan.readers.clone();
        held.resize(readers.len(), Vec::new());
        for &value in &plan.order {
            let (node, reads) = (graph.node(value), &graph.derived.reads[value]);
            let mut named = reads.iter().map(|&read| held[read][node.index.unwrap_or(0)].clone());
            let arguments = node.args.iter().map(|argument| match argument {
                Argument::Name(_) => Ok(named.next().expect("each name was numbered")),
                Argument::Number(number) => self.copy(&[], [number]),
            });
            let arguments = arguments.collect::<Result<Vec<_>>>()?;
            held[value] = match node.op {
                Op::Scan => self.scan(graph, node, &arguments)?,
                _ => {
                    let made = self.apply(graph, node, &arguments, &graph.derived.shapes[value]);
                    vec![made.map_err(|error| graph.located(value, error))?]
                }
            };
            for &read in reads {
                readers[read] -= 1;
                if readers[read] == 0 {
                    held[read].clear();
                }
            }
        }
        Ok(outputs.iter().map(|&value| held[value][0].clone()).collect())
    }

    fn scan<'a>(&'a self, graph: &Graph, node: &Node, arguments: &[Value<'a>]) -> Result<Vec<Value<'a>>> {
        let (body, carries, sliced, length) = graph.scan(node)?;
        let (outputs, shapes) = (&body.derived.outputs, &body.derived.shapes);
        let (plan, mut given) = (Plan::new(body, &body.derived.assumptions, outputs), arguments.to_vec());
        let stacks = outputs[carries..].iter().map(|&value| self.room(&[&[length], &shapes[value][..]].concat()));
        let mut stacks = stacks.collect::<Result<Vec<_>>>()?;
        for step in 0..length {
            self.machine.context.proceed()?;
            for at in carries..carries + sliced {
                let size = arguments[at].items.len() / length;
                given[at] = self.copy(&shapes[at], &arguments[at].items[step * size..][..size])?;
            }
            let results = self.run(body, &plan, given.iter().map(|value| vec![value.clone()]).collect(), outputs)?;
            given[..carries].clone_from_slice(&results[..carries]);
            for (stack, result) in stacks.iter_mut().zip(&results[carries..]) {
                result.items.iter().try_for_each(|item| self.push(stack, item.clone()))?;
            }
        }
        Ok(given.into_iter().take(carries).chain(stacks.into_iter().map(Rc::new)).collect())
    }

    fn apply<'a>(&'a self, graph: &Graph, node: &Node, arguments: &[Value<'a>], shape: &[usize]) -> Result<Value<'a>> {
        const CHECKED: &str = "the node was checked against these shapes";
        let (Some(a), Some(b)) = (arguments.first(), arguments.last()) else {
            return self.copy(shape, &node.value.as_ref().expect(CHECKED).items);
        };
        if shape.contains(&0) {
            return self.copy(shape, []);
        }
        let moved = |positions: &mut dyn Iterator<Item = usize>| self.copy(shape, positions.map(|at| &a.items[at]));
        match node.op {
            Op::Result => Ok(a.clone()),
            Op::Assume => {
                let Some((at, [value, low, high])) = node.promised.as_ref().expect(CHECKED).first_outside(a) else {
                    return Ok(a.clone());
                };
                let subject = if shape.is_empty() { "the value".into() } else { element_name("element ", shape, at) };
                Err(invalid!("this assumption is broken\nIt promises {low}..{high}, and {subject} is {value}."))
            }
            Op::Reshape => self.copy(shape, &a.items),
            Op::Transpose => moved(&mut along(&a.shape, node.permutation(&a.shape).expect(CHECKED))),
            Op::View => {
                let strides = node.strides.iter().flatten().copied();
                moved(&mut positions(node.offset.expect(CHECKED), shape.iter().copied().zip(strides)))
            }
            Op::Gather => {
                let ends = arguments
                    .iter()
                    .scan(0, |end, array| Some(*end + array.items.len() as u64).inspect(|it| *end = *it));
                let ends: Vec<_> = ends.collect();
                let item = |at: &Integer| {
                    let number = ends.partition_point(|&end| end <= at.word());
                    let items = &arguments[number].items;
                    &items[items.len() - (ends[number] - at.word()) as usize]
                };
                self.copy(shape, node.indices.as_ref().expect(CHECKED).items.iter().map(item))
            }
            Op::Concatenate => {
                let rows: usize = shape[..node.axis_of(shape).expect(CHECKED)].iter().product();
                let row = |row| {
                    arguments
                        .iter()
                        .flat_map(move |it| &it.items[row * (it.items.len() / rows)..][..it.items.len() / rows])
                };
                self.copy(shape, (0..rows).flat_map(row))
            }
            Op::Lookup => {
                let table = &graph.tables[node.table.as_ref().expect(CHECKED)];
                let (start, entries) = (&table.start, &table.values.items);
                let stop = start + &(entries.len() as u64 - 1).into();
                self.collect(
                    shape,
                    a.items.iter().map(|index| {
                        let index =
                            if node.outside == Some(Outside::Clamp) { index.clamp(start, &stop) } else { index };
                        require!((start..=&stop).contains(&index), "the index is {index}, outside {start}..{stop}");
                        Ok(entries[(index - start).word() as usize].clone())
                    }),
                )
            }
            Op::Index | Op::Choose => {
                let size = a.items.len() / a.shape[0];
                let whole = if node.op == Op::Index { &[&b.shape[..], &[size]].concat() } else { shape };
                let own = if node.op == Op::Index { &[&b.shape[..], &[1]].concat() } else { &b.shape };
                self.collect(
                    shape,
                    spread(own, whole).enumerate().map(|(at, index)| {
                        Ok(a.items[row_at(&b.items[index], a.shape[0])? * size + at % size].clone())
                    }),
                )
            }
            Op::Matmul => self.matmul(a, b, shape),
            Op::Correlate => {
                let within =
                    |part: &[usize]| positions(0, part.iter().copied().zip(strides_of(&a.shape)).collect::<Vec<_>>());
                self.collect(
                    shape,
                    within(shape).map(|start| Ok(dot(within(&b.shape).map(|at| &a.items[start + at]), &b.items))),
                )
            }
            op if op.reduces() => {
                let axes = node.axes_of(&a.shape).expect(CHECKED);
                let starts = along(&a.shape, (0..a.shape.len()).filter(|axis| !axes.contains(axis)));
                let row: Vec<_> = along(&a.shape, axes.iter().copied()).collect();
                self.collect(shape, starts.map(|start| reduce(op, row.iter().map(|at| &a.items[start + at]))))
            }
            op if op.is_along_an_axis() => self.along_axis(op, a, node.axis_of(shape).expect(CHECKED)),
            op => {
                let each = |array: &'_ Value<'a>| spread(&array.shape, shape);
                let middle = &arguments[arguments.len() / 2];
                let places = each(a).zip(each(middle)).zip(each(b));
                self.collect(
                    shape,
                    places.map(|((i, j), k)| match op {
                        Op::Where => Ok(if a.items[i].is_zero() { &b.items[k] } else { &middle.items[j] }.clone()),
                        _ => elementwise(op, &a.items[i], &b.items[k]),
                    }),
                )
            }
        }
    }

    fn matmul(&self, a: &Array, b: &Array, shape: &[usize]) -> Result<Value<'_>> {
        let ([left, right], inner) =
            ([a, b].map(|it| &it.shape[..it.shape.len().saturating_sub(2)]), a.shape[a.shape.len() - 1]);
        let rows = if a.shape.len() > 1 { a.shape[left.len()] } else { 1 };
        let columns = if b.shape.len() > 1 { b.shape[right.len() + 1] } else { 1 };
        let stacked = &shape[..left.len().max(right.len())];
        let entries = spread(left, stacked).zip(spread(right, stacked)).flat_map(|(i, j)| {
            (0..rows * columns).map(move |at| {
                let column = (0..inner).map(|k| &b.items[(j * inner + k) * columns + at % columns]);
                Ok(dot(column, &a.items[(i * rows + at / columns) * inner..][..inner]))
            })
        });
        self.collect(shape, entries)
    }

    fn along_axis(&self, op: Op, a: &Array, axis: usize) -> Result<Value<'_>> {
        let (mut made, stride) = (self.room(&a.shape)?, strides_of(&a.shape)[axis] as usize);
        let row_of = |start: usize| (0..a.shape[axis]).map(move |at| start + at * stride);
        if op == Op::Sort {
            a.items.iter().try_for_each(|item| self.push(&mut made, item.clone()))?;
            for start in along(&a.shape, (0..a.shape.len()).filter(|&other| other != axis)) {
                let mut row: Vec<_> = row_of(start).map(|at| std::mem::take(&mut made.array.items[at])).collect();
                row.sort_unstable();
                row_of(start).zip(row).for_each(|(at, item)| made.array.items[at] = item);
            }
            return Ok(Rc::new(made));
        }
        let fold = [Op::Add, Op::Mul, Op::Min, Op::Max][op as usize - Op::Cumsum as usize];
        for (at, item) in a.items.iter().enumerate() {
            let is_first = (at / stride).is_multiple_of(a.shape[axis]);
            let item = if is_first { item.clone() } else { elementwise(fold, &made.items[at - stride], item)? };
            self.push(&mut made, item)?;
        }
        Ok(Rc::new(made))
    }

    /// Makes an empty array that has room for a shape.
    fn room(&self, shape: &[usize]) -> Result<Counted<'_>> {
        let size = crate::machine::product(shape.iter().copied());
        let mut made =
            Counted { array: Array { shape: shape.to_vec(), items: Vec::new() }, bytes: 0, held: &self.held };
        self.count(&mut made, size.saturating_mul(size_of::<Integer>() as u64))?;
        made.array.items.try_reserve_exact(size as usize).map_err(|error| Error::System(error.to_string()))?;
        Ok(made)
    }

    fn count(&self, made: &mut Counted, bytes: u64) -> Result<()> {
        self.machine.require_memory("the unencrypted values", self.held.get().saturating_add(bytes))?;
        self.held.set(self.held.get() + bytes);
        made.bytes += bytes;
        Ok(self.machine.context.proceed()?)
    }

    fn push(&self, made: &mut Counted, item: Integer) -> Result<()> {
        check_bits(item.bits())?;
        self.count(made, item.bytes() - size_of::<Integer>() as u64)?;
        made.array.items.push(item);
        Ok(())
    }

    fn collect(&self, shape: &[usize], mut items: impl Iterator<Item = Result<Integer>>) -> Result<Value<'_>> {
        let mut made = self.room(shape)?;
        items.try_for_each(|item| self.push(&mut made, item?))?;
        Ok(Rc::new(made))
    }

    fn copy<'i>(&self, shape: &[usize], items: impl IntoIterator<Item = &'i Integer>) -> Result<Value<'_>> {
        self.collect(shape, items.into_iter().cloned().map(Ok))
    }
}

/// A negative index counts from the end.
fn row_at(index: &Integer, rows: usize) -> Result<usize> {
    let inside = index.to_i64().filter(|index| (-(rows as i64)..rows as i64).contains(index));
    inside
        .map(|index| index.rem_euclid(rows as i64) as usize)
        .ok_or_else(|| invalid!("the index is {index}, outside -{rows}..{}", rows - 1))
}

fn dot<'a>(one: impl Iterator<Item = &'a Integer>, other: &[Integer]) -> Integer {
    one.zip(other).fold(Integer::ZERO, |total, (a, b)| &total + &(a * b))
}

fn reduce<'a>(op: Op, mut row: impl Iterator<Item = &'a Integer> + Clone) -> Result<Integer> {
    Ok(match op {
        Op::Sum => row.fold(Integer::ZERO, |total, item| &total + item),
        Op::Product if row.clone().any(Integer::is_zero) => Integer::ZERO,
        Op::Product => row.try_fold(Integer::ONE, |total, item| check_bits(total.bits()).map(|()| &total * item))?,
        Op::Any => (!row.all(Integer::is_zero)).into(),
        Op::All => (!row.any(Integer::is_zero)).into(),
        _ => {
            let extreme = if matches!(op, Op::Smallest | Op::Argmin) { row.clone().min() } else { row.clone().max() };
            let extreme = extreme.expect("its row is not empty");
            if op < Op::Argmin { extreme.clone() } else { (row.take_while(|&it| it != extreme).count() as u64).into() }
        }
    })
}

/// An operation with one argument ignores `b`.
fn elementwise(op: Op, a: &Integer, b: &Integer) -> Result<Integer> {
    let count = |what: &str| {
        require!(!b.is_negative(), "the {what} can be {b}, and must not be negative");
        Ok(b.to_i64().map_or(u64::MAX, |count| count as u64))
    };
    Ok(match op {
        Op::Abs if !a.is_negative() => a.clone(),
        Op::Neg | Op::Abs => &Integer::ZERO - a,
        Op::Invert => &Integer::from(-1i64) - a,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Floordiv => a.div_mod(b).0,
        Op::Mod => a.div_mod(b).1,
        // The powers of 0, 1 and -1 repeat.
        Op::Pow if a.bits() <= 1 => a.pow(if count("exponent")? == 0 { 0 } else { 2 - (b.word() % 2) as u32 }),
        Op::Pow => check_bits(count("exponent")?.saturating_mul(a.bits() - 1)).map(|()| a.pow(b.word() as u32))?,
        Op::Lshift => check_bits(count("shift count")?).map(|()| a.shifted_left(b.word()))?,
        Op::Rshift => a.shifted_right(count("shift count")?),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Min => a.min(b).clone(),
        Op::Max => a.max(b).clone(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        Op::Gt => (a > b).into(),
        Op::Ge => (a >= b).into(),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        _ => unreachable!("{op:?} is not elementwise"),
    })
}
