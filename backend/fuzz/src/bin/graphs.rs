//! Reads a plain graph, as a program holds for its public values and its assumptions, and evaluates one that is accepted.
#![no_main]

use lathe_fuzz::{highest, limited};
use lathe_runtime::Cases;
use lathe_runtime::plain::Graph;

libfuzzer_sys::fuzz_target!(|data: &[u8]| limited(|machine| {
    drop(Cases::from_json(data));
    let graph = Graph::from_json(data)?;
    graph.evaluate(machine, &highest(graph.inputs())).map(drop)
}));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    lathe_fuzz::mutate(data, size, most, seed)
});
