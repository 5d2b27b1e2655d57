//! Prints the most floating-point operations a second that fused multiply-adds reach on one core. It is built for
//! that core's widest vectors, so the compiler fills them with the loop.

use std::hint::black_box;
use std::time::Instant;

/// Twelve independent vectors hide the latency, and fit in the registers.
const LANES: usize = if cfg!(target_feature = "avx512f") { 96 } else { 48 };
const STEPS: usize = 200_000;

fn main() {
    let round = |_| {
        let (mut sums, (factor, term)) = (black_box([1.0f64; LANES]), black_box((0.5, 1.0)));
        let start = Instant::now();
        for _ in 0..STEPS {
            sums.iter_mut().for_each(|sum| *sum = sum.mul_add(factor, term));
        }
        let seconds = start.elapsed().as_secs_f64();
        black_box(sums);
        (2 * LANES * STEPS) as f64 / seconds
    };
    println!("{}", (0..500).map(round).fold(0.0, f64::max));
}
