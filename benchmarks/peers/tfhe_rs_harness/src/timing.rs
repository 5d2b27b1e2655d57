//! CPU time, taken in turns so that a change in the machine's load meets every task alike.

use cpu_time::ProcessTime;

pub type Task = Box<dyn FnMut()>;

/// Seconds by round and by task, after one round to warm up.
pub fn interleave(tasks: impl Iterator<Item = Task>, rounds: usize) -> Vec<Vec<f64>> {
    let mut tasks: Vec<Task> = tasks.collect();
    let seconds = |task: &mut Task| {
        let start = ProcessTime::now();
        task();
        start.elapsed().as_secs_f64()
    };
    let mut round = || tasks.iter_mut().map(seconds).collect::<Vec<f64>>();
    round();
    (0..rounds).map(|_| round()).collect()
}
