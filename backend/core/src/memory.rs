//! Aligned storage for keys and scratch space.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;
use zeroize::Zeroize;

use crate::{Error, Result};

fn bytes<T>(sizes: &[usize]) -> u128 {
    sizes.iter().fold(size_of::<T>() as u128, |bytes, &size| bytes.saturating_mul(size as u128))
}

/// The product of `sizes` words, or an error where `vec!` would abort.
pub fn zeros(sizes: &[usize]) -> Result<Vec<u64>> {
    let bytes = bytes::<u64>(sizes);
    let words = usize::try_from(bytes / 8).ok().and_then(|count| bytemuck::try_zeroed_vec(count).ok());
    let words: Vec<u64> = words.ok_or(Error::OutOfMemory(bytes))?;
    #[cfg(target_os = "linux")]
    if size_of_val(&words[..]) > LARGEST_ON_HEAP {
        let skipped = words.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let pages = &bytemuck::cast_slice::<_, u8>(&words)[skipped..];
        // SAFETY: the whole pages lie within `words`, and this advice changes nothing that they hold.
        unsafe { libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len() & !(HUGE_PAGE - 1), libc::MADV_HUGEPAGE) };
    }
    Ok(words)
}

/// Has glibc keep about 60 MB of freed memory for the next tiles, which would otherwise each fault their pages in anew.
///
/// It keeps twice the largest block that it has unmapped (see `M_MMAP_THRESHOLD` in mallopt(3)). This block is never
/// touched, and so costs nothing with another allocator.
pub fn keep_freed_tiles() {
    drop(std::hint::black_box(zeros(&[LARGEST_ON_HEAP / 8])));
}

/// Just under the size above which glibc always gives a block a mapping of its own.
const LARGEST_ON_HEAP: usize = 31 << 20;
const HUGE_PAGE: usize = 2 << 20;
pub const CACHE_LINE: usize = 64;

/// Zeroed memory that starts on a cache line.
pub struct Buffer<T> {
    storage: Storage,
    item: PhantomData<T>,
}

enum Storage {
    /// Scratch space, which the allocator hands out again without page faults. It starts at the offset.
    Heap(Vec<u8>, usize),
    /// Keys, on huge pages where the system has them.
    Mapped(MmapMut),
}

impl<T: Pod> Buffer<T> {
    /// Holds the product of `sizes` items.
    pub fn zeroed(sizes: &[usize]) -> Result<Self> {
        let wanted = bytes::<T>(sizes);
        let bytes = usize::try_from(wanted).map_err(|_| Error::OutOfMemory(wanted))?;
        let storage = if bytes < HUGE_PAGE || cfg!(target_family = "wasm") {
            let mut heap = vec![0; bytes + CACHE_LINE];
            let offset = heap.as_ptr().addr().wrapping_neg() % CACHE_LINE;
            heap.truncate(offset + bytes);
            Storage::Heap(heap, offset)
        } else {
            let map = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory(wanted))?;
            // Only advice: ordinary pages are slower, and as correct.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
            Storage::Mapped(map)
        };
        Ok(Self { storage, item: PhantomData })
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(match &self.storage {
            Storage::Heap(heap, offset) => &heap[*offset..],
            Storage::Mapped(map) => map,
        })
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(match &mut self.storage {
            Storage::Heap(heap, offset) => &mut heap[*offset..],
            Storage::Mapped(map) => map,
        })
    }
}

impl<T: Pod + Zeroize> Zeroize for Buffer<T> {
    fn zeroize(&mut self) {
        self.iter_mut().zeroize();
    }
}
