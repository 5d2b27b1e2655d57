//! Rates LWE problems from the security tables, as optimizer/security does. docs/reference/security.md explains how.

use serde::Deserialize;
use serde_json::Value;

use crate::format::json;
use crate::program::Distribution;
use crate::{Result, require};

const SHIPPED: [&str; 2] =
    [include_str!("../../../datasets/security.json"), include_str!("../../../datasets/security-large-moduli.json")];
const MARGIN_BITS: f64 = 1.0;
/// Below these floors, other attacks matter and the lattice estimates do not hold.
const MINIMUM_DIMENSION: usize = 450;
const MINIMUM_SIGMA: f64 = 3.19;
/// Ties are tilted by this much, toward larger dimensions.
const TILT: f64 = 1e-7;
/// The surface of a block-binary secret rests on few points, and takes this much more of each dimension.
const COARSENESS: f64 = 1.005;

/// How a secret is drawn: uniformly, or in blocks of that length that each have at most one 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretKind {
    Binary,
    Ternary,
    Blocks(usize),
}

impl SecretKind {
    pub(crate) fn of(distribution: Distribution, block_length: usize) -> Self {
        match distribution {
            Distribution::Binary => Self::Binary,
            Distribution::BlockBinary => Self::Blocks(block_length),
            Distribution::Ternary => Self::Ternary,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Binary => "binary".into(),
            Self::Ternary => "ternary".into(),
            Self::Blocks(length) => format!("block-{length}"),
        }
    }
}

/// LWE with unlimited samples. The noise's deviation is a fraction of the modulus.
#[derive(Clone, Copy, Debug)]
pub struct Lwe {
    pub dimension: usize,
    pub log2_std: f64,
    pub log2_modulus: usize,
    pub secret: SecretKind,
}

#[derive(Deserialize)]
struct Table {
    format: String,
    version: u64,
    stamp: Stamp,
    complete: bool,
    points: Vec<Row>,
}

#[derive(Deserialize)]
struct Stamp {
    attacks: Vec<String>,
}

#[derive(Deserialize)]
struct Row {
    dimension: f64,
    log2_std: f64,
    secret: String,
    bits: Value,
}

struct Point {
    row: Row,
    /// The cost of each attack, if every one gave a figure.
    costs: Option<Vec<f64>>,
}

/// The lattice estimator's costs, on a grid of problems.
pub struct Tables(Vec<Point>);

impl Tables {
    /// The tables of datasets/, as they were when this crate was built.
    pub fn shipped() -> Self {
        Self::from_json(&SHIPPED).expect("the shipped tables are valid")
    }

    /// Joins the files that `lathe security table` wrote.
    pub fn from_json(texts: &[impl AsRef<[u8]>]) -> Result<Self> {
        let mut points = Vec::new();
        for text in texts {
            let Table { format, version, stamp, complete, points: rows } = json::loads(text.as_ref())?;
            let known = format == "lathe-security-tables" && version == 1 && !stamp.attacks.is_empty();
            require!(known && complete, "it is not a finished security table that Lathe can read");
            let costs = |row: &Row| stamp.attacks.iter().map(|attack| row.bits[attack].as_f64()).collect();
            points.extend(rows.into_iter().map(|row| Point { costs: costs(&row), row }));
        }
        Ok(Self(points))
    }

    /// Returns log2 of the cheapest attack's cost, less a margin, or 0 if the tables vouch for nothing.
    pub fn security_bits(&self, lwe: Lwe) -> f64 {
        let Lwe { dimension, log2_std, log2_modulus, secret } = lwe;
        let (surface, bound) = match secret {
            // May's meet in the middle, and a system of quadratic equations (Lee, Min, Seo and Song, §3.1).
            SecretKind::Blocks(length) => (
                Surface::through(self.rows(SecretKind::Binary)).and_then(|binary| binary.stretched(self.rows(secret))),
                dimension as f64
                    * (0.28 * (length as f64 + 1.0).log2() / length as f64).min(2.0 / (length as f64 + 2.0)),
            ),
            _ => (Surface::through(self.rows(secret)), f64::INFINITY),
        };
        let is_rated = dimension >= MINIMUM_DIMENSION && log2_std + log2_modulus as f64 >= MINIMUM_SIGMA.log2() - 0.005;
        let bits = surface.filter(|_| is_rated).and_then(|surface| surface.bits(dimension as f64, log2_std));
        bits.map_or(0.0, |bits| (bits.min(bound) - MARGIN_BITS).max(0.0))
    }

    /// The points of a kind of secret, in a row for each noise from the most to the least, by rising dimension.
    fn rows(&self, secret: SecretKind) -> Vec<Vec<&Point>> {
        let name = secret.name();
        let mut points: Vec<_> = self.0.iter().filter(|point| point.row.secret == name).collect();
        points.sort_by(|a, b| {
            b.row.log2_std.total_cmp(&a.row.log2_std).then(a.row.dimension.total_cmp(&b.row.dimension))
        });
        let rows = points.chunk_by(|a, b| a.row.log2_std == b.row.log2_std);
        rows.filter(|row| row.iter().any(|point| point.costs.is_some())).map(<[_]>::to_vec).collect()
    }
}

/// Interpolates between points whose `xs` rise, and holds the first and the last beyond the ends.
fn interpolate(x: f64, xs: &[f64], ys: &[f64]) -> f64 {
    match xs.partition_point(|&it| it <= x) {
        0 => ys[0],
        after if after == xs.len() => ys[after - 1],
        after => ys[after - 1] + (ys[after] - ys[after - 1]) / (xs[after] - xs[after - 1]) * (x - xs[after - 1]),
    }
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// The bits and the dimensions, both rising, of the points of one noise.
///
/// Each attack's cost is lowered to the lowest chord across it, since the estimator now and then misses its optimum.
/// A point that lacks a figure reuses the smaller dimension's, and none is rated above a larger one.
fn rising(points: &[&Point]) -> (Vec<f64>, Vec<f64>) {
    let known: Vec<_> = points.iter().filter_map(|point| Some((point.row.dimension, point.costs.as_ref()?))).collect();
    let cheapest = |at: usize| {
        let pairs = known[..=at].iter().flat_map(|left| known[at..].iter().map(move |right| (left, right)));
        least(pairs.flat_map(|(left, right)| {
            left.1.iter().zip(right.1).map(|(&a, &b)| interpolate(known[at].0, &[left.0, right.0], &[a, b]))
        }))
    };
    let mut dimensions: Vec<_> =
        points.iter().map(|point| point.row.dimension).filter(|&it| it >= known[0].0).collect();
    dimensions.dedup();
    let bits: Vec<_> =
        dimensions.iter().map(|&it| cheapest(known.partition_point(|known| known.0 <= it) - 1)).collect();
    let floor = |at: usize| least(bits[at..].iter().copied()) - TILT * (bits.len() - 1 - at) as f64;
    ((0..bits.len()).map(floor).collect(), dimensions)
}

/// `dimensions[i][j]` has `levels[j]` bits at the noise `-quietness[i]`. The surface is bilinear between those nodes.
struct Surface {
    quietness: Vec<f64>,
    levels: Vec<f64>,
    dimensions: Vec<Vec<f64>>,
}

impl Surface {
    /// Where rows disagree, less noise takes the larger dimension.
    fn new(quietness: Vec<f64>, levels: Vec<f64>, dimension: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let mut highest = vec![f64::MIN; levels.len()];
        let mut node = |i: usize, j: usize| {
            highest[j] = highest[j].max(dimension(i, j));
            highest[j] + TILT * (i + j) as f64
        };
        let dimensions = (0..quietness.len()).map(|i| (0..levels.len()).map(|j| node(i, j)).collect()).collect();
        (!quietness.is_empty() && !levels.is_empty()).then_some(Self { quietness, levels, dimensions })
    }

    /// The surface under some rows, up to the level that all of them reach.
    fn through(rows: Vec<Vec<&Point>>) -> Option<Self> {
        let curves: Vec<_> = rows.iter().map(|row| rising(row)).collect();
        let top = least(curves.iter().map(|(bits, _)| bits[bits.len() - 1]));
        let mut levels: Vec<_> =
            curves.iter().flat_map(|(bits, _)| bits).copied().filter(|&level| level <= top).collect();
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        let quietness = rows.iter().map(|row| -row[0].row.log2_std).collect();
        Self::new(quietness, levels.clone(), |i, j| interpolate(levels[j], &curves[i].0, &curves[i].1))
    }

    /// The surface of another secret. Its dimensions are this one's times a factor, which each noise takes the largest of.
    fn stretched(&self, rows: Vec<Vec<&Point>>) -> Option<Self> {
        let (mut noises, mut factors, mut top) = (Vec::new(), Vec::new(), f64::INFINITY);
        for row in rows {
            let own = self.row_at(row[0].row.log2_std);
            let points =
                || row.iter().filter_map(|it| Some((least(it.costs.as_ref()?.iter().copied()), it.row.dimension)));
            noises.push(-row[0].row.log2_std);
            factors.push(
                points()
                    .map(|(level, dimension)| dimension / interpolate(level, &self.levels, &own))
                    .fold(0.0, f64::max),
            );
            top = top.min(points().map(|(level, _)| level).fold(0.0, f64::max));
        }
        let covered = noises.first()?..=noises.last()?;
        let kept: Vec<_> = (0..self.quietness.len()).filter(|&i| covered.contains(&&self.quietness[i])).collect();
        let levels = self.levels.iter().copied().take_while(|&level| level <= top).collect();
        Self::new(kept.iter().map(|&i| self.quietness[i]).collect(), levels, |i, j| {
            self.dimensions[kept[i]][j] * COARSENESS * interpolate(self.quietness[kept[i]], &noises, &factors)
        })
    }

    fn row_at(&self, log2_std: f64) -> Vec<f64> {
        let column = |j: usize| self.dimensions.iter().map(|row| row[j]).collect::<Vec<_>>();
        (0..self.levels.len()).map(|j| interpolate(-log2_std, &self.quietness, &column(j))).collect()
    }

    /// The level of one problem, or `None` below the grid. Beyond the grid, the edge's figure is reused.
    fn bits(&self, dimension: f64, log2_std: f64) -> Option<f64> {
        let row = self.row_at(log2_std);
        (-log2_std <= *self.quietness.last()? && dimension >= row[0])
            .then(|| interpolate(dimension, &row, &self.levels))
    }
}
