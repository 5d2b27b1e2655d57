//! Finds the narrow cuts that lie far below a node, as the inputs of an S-box do below its outputs.
//!
//! Merging the cuts of fanins loses them, since nothing recommends a large cut until the last gate. Here a flow rises
//! from the rim of a window to the node, with room for one unit in each gate. Where it sticks is the lowest of the
//! smallest cuts. One leaf of that then joins the node, and more flow gives the next cut.

use crate::leaves::Leaves;
use crate::logic::Logic;
use rustc_hash::FxHashMap;
use std::collections::BinaryHeap;

/// A node of the window. The search stands below it at twice its place, and above it at one more.
#[derive(Default)]
struct Place {
    node: usize,
    readers: Vec<usize>,
    /// Whether its fanins are in the window.
    inner: bool,
    /// Whether it lies above the latest cut, where the flow ends.
    joined: bool,
    full: bool,
    /// The place that its flow comes from.
    source: usize,
}

/// The highest `gates` of a node's cone and what they read, the node first.
fn window(logic: &Logic, levels: &[usize], root: usize, gates: usize) -> Vec<Place> {
    let mut places = vec![Place { node: root, joined: true, ..Place::default() }];
    let (mut numbers, mut rim) = (FxHashMap::default(), BinaryHeap::from([(levels[root], 0)]));
    for _ in 0..gates {
        let Some((_, reader)) = rim.pop() else { break };
        places[reader].inner = true;
        for node in logic.nodes[places[reader].node].fanins().iter().map(|fanin| fanin / 2) {
            let place = *numbers.entry(node).or_insert_with(|| {
                rim.extend((!logic.nodes[node].fanins().is_empty()).then_some((levels[node], places.len())));
                places.push(Place { node, ..Place::default() });
                places.len() - 1
            });
            places[place].readers.push(reader);
        }
    }
    places
}

/// Sends one more unit if it can. If not, `before` is left with a step for each stand that the flow reaches.
fn augment(places: &mut [Place], before: &mut [Option<usize>]) -> bool {
    let mut pending: Vec<_> = (0..places.len()).filter(|&at| !places[at].inner).map(|at| 2 * at).collect();
    before.fill(None);
    pending.iter().for_each(|&start| before[start] = Some(start));
    while let Some(mut stand) = pending.pop() {
        let (place, above) = (&places[stand / 2], stand % 2 == 1);
        let readers = if above { &place.readers[..] } else { &[] };
        if readers.iter().any(|&reader| places[reader].joined) {
            while let Some(last) = before[stand].filter(|&last| last != stand) {
                if last == stand ^ 1 {
                    places[stand / 2].full = stand > last;
                } else if stand % 2 == 0 {
                    places[stand / 2].source = last / 2;
                }
                stand = last;
            }
            return true;
        }
        let through = (place.full == above).then_some(stand ^ 1);
        let back = (place.full && place.inner && !above).then_some(2 * place.source + 1);
        for next in readers.iter().map(|reader| 2 * reader).chain(through).chain(back) {
            if before[next].is_none() {
                before[next] = Some(stand);
                pending.push(next);
            }
        }
    }
    false
}

/// Cuts of a gate with ever more leaves, up to `widest`, each as low as its size allows among the highest `gates`.
pub fn funnels<const MOST: usize>(
    logic: &Logic,
    levels: &[usize],
    root: usize,
    widest: usize,
    gates: usize,
) -> Vec<Leaves<MOST>> {
    let mut places = window(logic, levels, root, gates);
    let (mut before, mut flow, mut cuts) = (vec![None; 2 * places.len()], 0, Vec::new());
    while flow <= widest {
        if augment(&mut places, &mut before) {
            flow += 1;
            continue;
        }
        places.iter_mut().enumerate().for_each(|(at, place)| place.joined = before[2 * at].is_none());
        let cut = (0..places.len()).filter(|&at| before[2 * at].is_some() && before[2 * at + 1].is_none());
        cuts.extend(cut.clone().try_fold(Leaves::NONE, |all, at| all.union(&Leaves::of(places[at].node), widest)));
        let Some(highest) = cut.filter(|&at| places[at].inner).max_by_key(|&at| levels[places[at].node]) else { break };
        places[highest].joined = true;
    }
    cuts
}
