//! Threads that repeat a divided job in lockstep, as an OpenMP loop would, with next to no cost for a call.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{hint, thread};

/// How long a thread spins before it lets a descheduled partner have its core.
const SPINS: usize = 10_000;

/// Runs `work` on each of `parts`, `calls` times, on a thread for each part. No call starts before the last has ended.
pub(crate) fn repeat<P: Send>(parts: Vec<P>, calls: usize, work: impl Fn(&mut P) + Sync) {
    let (threads, finished) = (parts.len(), AtomicUsize::new(0));
    let member = |mut part: P| {
        for call in 1..=calls {
            work(hint::black_box(&mut part));
            if threads > 1 {
                finished.fetch_add(1, Ordering::Release);
                for spins in (0..).take_while(|_| finished.load(Ordering::Acquire) < call * threads) {
                    if spins < SPINS { hint::spin_loop() } else { thread::yield_now() }
                }
            }
        }
    };
    thread::scope(|scope| {
        let mut parts = parts.into_iter();
        let own = parts.next();
        for part in parts {
            scope.spawn(|| member(part));
        }
        own.map(member);
    });
}

/// The team sizes worth trying: small jobs are fastest alone.
pub(crate) fn sizes(threads: usize) -> impl Iterator<Item = usize> {
    [1].into_iter().chain((threads > 1).then_some(threads))
}
