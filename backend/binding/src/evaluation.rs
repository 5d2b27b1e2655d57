//! The runtime's evaluation. It runs whole programs, and the tasks of a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use lathe_runtime::evaluation::{self, Call, Cpu, CpuBuffer, Executor, Hook, Tile, TileId, Tiling, Words};
use lathe_runtime::{Progress, Result};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::key_sets::Keys;
use crate::machine::{Host, telling};
use crate::records::{Array, Parts, Record, key_id_of, parts};

/// A section, and the number of one of its tiles.
type TileName = (usize, u64);
/// The ends of a range.
type Ends = (u64, u64);
/// A task's tile, its group of cases and the tiles that it reads. If it holds outputs, their region, lanes and cases follow.
type Planned = (TileName, Ends, Vec<TileName>, Option<(usize, Ends, Ends)>);
type Given<'py> = HashMap<usize, PyReadonlyArray1<'py, u64>>;

fn taken(given: &Given) -> PyResult<Words> {
    given.iter().map(|(&position, words)| Ok((position, words.as_slice()?.to_vec()))).collect()
}

fn returned<K: Eq + std::hash::Hash>(py: Python, values: impl IntoIterator<Item = (K, Vec<u64>)>) -> HashMap<K, Array> {
    values.into_iter().map(|(name, words)| (name, words.into_pyarray(py).unbind())).collect()
}

/// The work of one run, in all of its stages.
fn weight(program: &lathe_runtime::Program, tiling: &Tiling) -> u64 {
    let stages = program.stages().iter().zip(&tiling.stages).map(|(stage, tiling)| weight(stage, tiling));
    stages.fold(tiling.weight(program.graph()), u64::saturating_add)
}

/// The words of each output, which come in pieces in any order.
#[derive(Default)]
struct Pieces(HashMap<String, BTreeMap<u64, Vec<u64>>>);

impl Pieces {
    fn add(&mut self, name: &str, places: &[u64], words: &[u64]) -> Result<()> {
        let rows = words.chunks(words.len() / places.len().max(1)).map(<[u64]>::to_vec);
        self.0.entry(name.into()).or_default().extend(places.iter().copied().zip(rows));
        Ok(())
    }

    fn joined(self) -> Vec<(String, Vec<u64>)> {
        self.0.into_iter().map(|(name, rows)| (name, rows.into_values().flatten().collect())).collect()
    }
}

/// The inputs of one run, with the program that has admitted them.
#[pyclass(frozen)]
pub struct Run(Py<Program>, evaluation::Run);

#[pyclass(frozen)]
pub struct Program {
    pub program: lathe_runtime::Program,
    /// By the most cases that a tile may have.
    tilings: Mutex<HashMap<Option<u64>, Arc<Tiling>>>,
}

impl Program {
    fn tiling(&self, machine: &lathe_runtime::Machine, most_cases: Option<u64>) -> Result<Arc<Tiling>> {
        let tilings = || self.tilings.lock().expect("nothing panics while it is held");
        if let Some(tiling) = tilings().get(&most_cases) {
            return Ok(tiling.clone());
        }
        let tiling = Arc::new(Tiling::new(machine, &self.program, most_cases)?);
        Ok(tilings().entry(most_cases).or_insert(tiling).clone())
    }

    /// Gives `work` an executor on the CPU.
    fn execute<T: Send>(
        &self,
        py: Python,
        (host, keys): (&Host, &Keys),
        (most_cases, runs, progress): (Option<u64>, usize, Option<Bound<PyAny>>),
        work: impl FnOnce(Executor<Cpu>, Progress) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.reporting(py, host, (most_cases, runs, progress), |machine, tiling, progress| {
            work(Executor::new(machine, &self.program, tiling, &Cpu::new(machine, &self.program, &keys.0)?), progress)
        })
    }

    /// Gives `work` the machine and the tiling, and tells `progress` how much of so many runs it has done.
    fn reporting<T: Send>(
        &self,
        py: Python,
        host: &Host,
        (most_cases, runs, progress): (Option<u64>, usize, Option<Bound<PyAny>>),
        work: impl FnOnce(&lathe_runtime::Machine, &Tiling, Progress) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (program, done, total) = (&self.program, AtomicU64::new(0), AtomicU64::new(0));
        host.run(py, telling(progress.map(Bound::unbind), &done, &total), |machine| {
            let tiling = self.tiling(machine, most_cases)?;
            total.store(weight(program, &tiling).saturating_mul(runs as u64), Relaxed);
            work(machine, &tiling, &|weight| _ = done.fetch_add(weight, Relaxed))
        })
    }
}

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python, record: Record) -> PyResult<Self> {
        Ok(Self { program: record.content(py, "the program")?, tilings: Mutex::default() })
    }

    /// For each block of a packed output: log2 of the most noise that it may have, and whether the refreshes hold.
    fn noise_limits(&self, output: &str) -> Vec<(f64, bool)> {
        let blocks = self.program.client().blocks(output).unwrap_or_default();
        blocks.iter().map(|block| (block.log2_limit, block.refreshes_hold)).collect()
    }

    fn working_bytes(&self, threads: usize) -> u64 {
        self.program.working_bytes(threads)
    }

    fn run_bytes(&self, py: Python, host: Host, compress: bool) -> PyResult<u64> {
        host.call(py, |on| Ok(self.program.run_bytes(&*self.tiling(on, None)?, on.context.threads(), compress)))
    }

    fn require_room(&self, py: Python, host: Host, runs: usize, compress: bool) -> PyResult<()> {
        host.call(py, |machine| self.program.require_room(machine, &*self.tiling(machine, None)?, runs, compress))
    }

    fn admit(own: Bound<Self>, host: Host, key_id: &str, inputs: Record) -> PyResult<Run> {
        let (program, key_id) = (&own.get().program, key_id_of(key_id)?);
        let run = host.call(own.py(), |on| program.admit(on, key_id, inputs.read("the inputs")?))?;
        Ok(Run(own.unbind(), run))
    }

    fn evaluate(
        own: Bound<Self>,
        host: Host,
        keys: &Keys,
        runs: Vec<Py<Run>>,
        compress: bool,
        progress: Option<Bound<PyAny>>,
    ) -> PyResult<Vec<Parts>> {
        if !runs.iter().all(|run| run.get().0.is(&own)) {
            return Err(PyValueError::new_err("another program admitted these inputs"));
        }
        let runs: Vec<_> = runs.iter().map(|run| &run.get().1).collect();
        let owner = own.get();
        let results = owner.reporting(own.py(), &host, (None, runs.len(), progress), |machine, tiling, progress| {
            owner.program.evaluate_runs(machine, (&keys.0, tiling), &runs, compress, progress)
        })?;
        Ok(results.into_iter().map(|each| parts(own.py(), each)).collect())
    }

    fn compress(&self, py: Python, host: Host, key_id: &str, keys: &Keys, results: Record) -> PyResult<Parts> {
        let key_id = key_id_of(key_id)?;
        Ok(parts(
            py,
            host.call(py, |machine| self.program.compress(machine, key_id, &keys.0, &results.read("the results")?))?,
        ))
    }

    fn tiles(&self, py: Python, host: Host, most_cases: u64) -> PyResult<(u64, Vec<Planned>)> {
        let (graph, tiling) = (self.program.graph(), host.call(py, |machine| self.tiling(machine, Some(most_cases)))?);
        let (name, mut planned) = (|tile: &TileId| (tile.section, tile.number), Vec::new());
        let tasks = tiling.tasks(graph);
        for group in tiling.case_groups(graph) {
            planned.extend(tasks.iter().map(|(id, reads)| {
                let results = tiling.region_of_results(*id).map(|region| {
                    let Tile { lanes, cases } = tiling.tile(graph, *id, &group);
                    (region, (lanes[0], lanes[0] + lanes.len() as u64), (cases.start, cases.end))
                });
                (name(id), (group.start, group.end), reads.iter().map(name).collect(), results)
            }));
        }
        Ok((weight(&self.program, &tiling), planned))
    }
}

#[pymethods]
impl Run {
    fn operations(
        &self,
        host: Host,
        keys: &Keys,
        task: (Vec<usize>, Option<(usize, usize)>, Vec<usize>),
        given: Given,
        progress: Bound<PyAny>,
    ) -> PyResult<HashMap<usize, Array>> {
        let (positions, share, wanted) = task;
        let (py, given, share) = (progress.py(), taken(&given)?, share.map(|(start, end)| start..end));
        let made = self.0.get().execute(py, (&host, keys), (None, 1, Some(progress)), |executor, progress| {
            executor.run_operations(&self.1, &positions, share, given, &wanted, progress)
        })?;
        Ok(returned(py, made))
    }

    fn tile(
        &self,
        host: Host,
        keys: &Keys,
        task: (u64, TileName, (u64, u64)),
        given: Vec<(TileName, Given)>,
        progress: Bound<PyAny>,
    ) -> PyResult<HashMap<usize, Array>> {
        let (most_cases, (section, number), (first, end)) = task;
        let given =
            given.iter().map(|&((section, number), ref values)| Ok((TileId { section, number }, taken(values)?)));
        let (py, given) = (progress.py(), given.collect::<PyResult<_>>()?);
        let made =
            self.0.get().execute(py, (&host, keys), (Some(most_cases), 1, Some(progress)), |executor, progress| {
                executor.run_tile(&self.1, TileId { section, number }, first..end, given, progress)
            })?;
        Ok(returned(py, made))
    }

    fn stages(&self, host: Host, keys: &Keys, progress: Bound<PyAny>) -> PyResult<HashMap<String, Array>> {
        let (py, owner, mut pieces) = (progress.py(), self.0.get(), Pieces::default());
        owner.reporting(py, &host, (None, 1, Some(progress)), |machine, tiling, progress| {
            let add = |name: &str, places: &[u64], words: &[u64]| pieces.add(name, places, words);
            owner.program.each_staged_piece(machine, (&keys.0, tiling), &self.1, progress, add)
        })?;
        Ok(returned(py, pieces.joined()))
    }

    fn results(&self, py: Python, host: Host, outputs: HashMap<String, PyReadonlyArray1<u64>>) -> PyResult<Parts> {
        let outputs = outputs
            .iter()
            .map(|(name, words)| Ok((name.clone(), words.as_slice()?)))
            .collect::<PyResult<IndexMap<_, _>>>()?;
        Ok(parts(py, host.call(py, |machine| self.0.get().program.results(machine, &self.1, &outputs))?))
    }

    fn watched(
        &self,
        py: Python,
        host: Host,
        keys: &Keys,
        rotations: Vec<usize>,
    ) -> PyResult<(HashMap<String, Array>, HashMap<usize, Array>)> {
        let (owner, program) = (self.0.get(), &self.0.get().program);
        let (outputs, read) = host.call(py, |machine| {
            let read = Mutex::new(Words::from_iter(rotations.iter().map(|&position| (position, Vec::new()))));
            let watch: Hook = &|call, sources| {
                if let Some(kept) = read.lock().expect("nothing panics while it is held").get_mut(&call.position) {
                    kept.extend(rotated_rows(call, sources).flatten());
                }
                Ok(None)
            };
            let (tiling, device) =
                (owner.tiling(machine, None)?, Cpu::new(machine, program, &keys.0)?.with_hook(watch));
            program.require_room(machine, &tiling, 2, false)?;
            let (executor, mut pieces) = (Executor::new(machine, program, &tiling, &device), Pieces::default());
            executor.each_piece(&self.1, &|_| (), |name, places, words| pieces.add(name, places, words))?;
            Ok((pieces.joined(), read.into_inner().expect("nothing panics while it is held")))
        })?;
        Ok((returned(py, outputs), returned(py, read)))
    }
}

/// Yields the ciphertexts that a rotation reads, for measuring their noise. Any other operation has none.
fn rotated_rows<'a>(call: &Call, sources: &[&'a CpuBuffer]) -> impl Iterator<Item = &'a [u64]> {
    let read = call.operation().rotation().zip(call.operation().reads().next());
    read.into_iter().flat_map(|(rotation, source)| {
        let width = call.program.row_words(call.program.graph().types[source].kind) as usize;
        let words = sources[0].words();
        call.source_rows(rotation.rows).into_iter().map(move |row| &words[row as usize * width..][..width])
    })
}
