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
    words.ok_or(Error::OutOfMemory(bytes))
}

/// Zeroed, page-aligned memory, on huge pages where the system has them.
pub struct Buffer<T> {
    map: MmapMut,
    item: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// Holds the product of `sizes` items.
    pub fn zeroed(sizes: &[usize]) -> Result<Self> {
        let bytes = bytes::<T>(sizes);
        let map = usize::try_from(bytes).ok().and_then(|bytes| MmapMut::map_anon(bytes).ok());
        let map = map.ok_or(Error::OutOfMemory(bytes))?;
        // Only advice: ordinary pages are slower, and as correct.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map, item: PhantomData })
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}

impl<T: Pod + Zeroize> Zeroize for Buffer<T> {
    fn zeroize(&mut self) {
        self.iter_mut().zeroize();
    }
}
