//! Large limbs share slabs of huge pages, which spare them most page faults and misses of the TLB.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use memmap2::MmapRaw;

/// Smaller limbs gain little.
const LEAST_WORDS: usize = 1 << 15;
const PLACES: usize = 32;
/// The gap between limbs. Without it, equal places of all limbs would meet in one set of each cache.
const GAP_WORDS: usize = 2048 + 72;

/// Nobody waits for the lock, so threads do not queue and a forked process cannot hang.
static SLABS: Mutex<Vec<Weak<Slab>>> = Mutex::new(Vec::new());

/// It goes back to the system with its last place.
struct Slab {
    map: MmapRaw,
    words: usize,
    /// A bit for each place that nobody holds.
    free: AtomicU64,
}

/// The sole right to one place in a slab.
pub struct Place {
    slab: Arc<Slab>,
    number: usize,
}

impl Place {
    /// None if the heap is to be used instead.
    pub fn take(words: usize) -> Option<Self> {
        if words < LEAST_WORDS || cfg!(target_family = "wasm") {
            return None;
        }
        let mut slabs = SLABS.try_lock().ok()?;
        slabs.retain(|slab| slab.strong_count() > 0);
        let roomy = |slab: &Arc<Slab>| slab.words == words && slab.free.load(Ordering::Acquire) != 0;
        let slab = match slabs.iter().filter_map(Weak::upgrade).find(roomy) {
            Some(slab) => slab,
            None => Slab::new(words).inspect(|slab| slabs.push(Arc::downgrade(slab)))?,
        };
        // Only the holder of the lock clears bits, so this one is still set.
        let number = slab.free.load(Ordering::Acquire).trailing_zeros() as usize;
        slab.free.fetch_and(!(1 << number), Ordering::AcqRel);
        Some(Self { slab, number })
    }

    #[inline]
    fn pointer(&self) -> NonNull<[u64]> {
        let start = self.slab.map.as_mut_ptr().cast::<u64>().wrapping_add(self.number * (self.slab.words + GAP_WORDS));
        NonNull::slice_from_raw_parts(NonNull::new(start).expect("a mapping is not at address 0"), self.slab.words)
    }

    #[inline]
    pub fn words(&self) -> &[u64] {
        // SAFETY: the place lies within the aligned, initialized mapping, which `slab` keeps. No other has it.
        unsafe { self.pointer().as_ref() }
    }

    #[inline]
    pub fn words_mut(&mut self) -> &mut [u64] {
        // SAFETY: as above, and `self` is borrowed exclusively.
        unsafe { self.pointer().as_mut() }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.slab.free.fetch_or(1 << self.number, Ordering::Release);
    }
}

impl Slab {
    fn new(words: usize) -> Option<Arc<Self>> {
        // The gaps take the room of some places, so that a slab is whole huge pages.
        let map = MmapRaw::from(memmap2::MmapMut::map_anon(PLACES * words * size_of::<u64>()).ok()?);
        // Only advice: ordinary pages are slower, and as correct.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let places = PLACES * words / (words + GAP_WORDS);
        Some(Arc::new(Self { map, words, free: AtomicU64::new((1 << places) - 1) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_never_overlap() {
        let mut held = Vec::new();
        for mark in 0..200 {
            if let Some(mut place) = Place::take(LEAST_WORDS) {
                place.words_mut().fill(mark);
                held.push((place, mark));
            }
            if mark % 3 == 2 && !held.is_empty() {
                held.swap_remove(mark as usize * 7 % held.len());
            }
        }
        assert!(held.len() > 2 * PLACES);
        assert!(held.iter().all(|(place, mark)| place.words().iter().all(|word| word == mark)));
    }
}
