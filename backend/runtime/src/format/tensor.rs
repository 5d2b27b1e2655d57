//! The raw arrays of a file. Its header names each by its number.
//!
//! Serde passes no context to a field, so the arrays wait beside it on its thread while a header is read or written.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use zeroize::Zeroize;

const _: () = assert!(cfg!(target_endian = "little"), "stored arrays are read in place, and are little-endian");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ElementType {
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
}

impl ElementType {
    pub fn bytes(self) -> usize {
        1 << (self as usize % 4)
    }
}

/// An integer type that arrays are stored in.
pub trait Element: Pod {
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($type:ty: $name:ident),+) => { $(impl Element for $type { const TYPE: ElementType = ElementType::$name; })+ };
}
elements!(u8: Uint8, u16: Uint16, u32: Uint32, u64: Uint64, i64: Int64);

/// Words that something outside the runtime owns, such as a NumPy array.
pub type Borrowed = Box<dyn Deref<Target = [u64]> + Send + Sync>;

enum Words {
    Own(Vec<u64>),
    Borrowed(Borrowed),
}

/// An array of any type, in C order.
pub struct Raw {
    pub(super) element: ElementType,
    pub(super) shape: Vec<usize>,
    length: usize,
    words: Words,
}

impl Raw {
    /// Makes an array whose bytes `fill` writes.
    pub fn filled(
        element: ElementType,
        shape: Vec<usize>,
        fill: impl FnOnce(&mut [u8]) -> crate::Result<()>,
    ) -> crate::Result<Self> {
        let length = shape.iter().product::<usize>() * element.bytes();
        let mut raw = Self { words: Words::Own(lathe_core::zeros(&[length.div_ceil(8)])?), element, shape, length };
        let Words::Own(words) = &mut raw.words else { unreachable!("it was just made") };
        fill(&mut cast_slice_mut(words)[..length]).map(|()| raw)
    }

    /// Makes an array of words without copying them.
    pub fn borrowed(shape: Vec<usize>, words: Borrowed) -> Self {
        assert_eq!(shape.iter().product::<usize>(), words.len());
        Self { element: ElementType::Uint64, shape, length: 8 * words.len(), words: Words::Borrowed(words) }
    }

    fn of_words(shape: Vec<usize>, words: Vec<u64>) -> Self {
        Self { element: ElementType::Uint64, shape, length: 8 * words.len(), words: Words::Own(words) }
    }

    pub(super) fn into_words(mut array: Arc<Self>) -> Vec<u64> {
        match Arc::get_mut(&mut array) {
            Some(Self { words: Words::Own(words), .. }) => std::mem::take(words),
            _ => array.words().to_vec(),
        }
    }

    fn words(&self) -> &[u64] {
        match &self.words {
            Words::Own(words) => words,
            Words::Borrowed(words) => words,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.items()
    }

    pub(super) fn items<T: Pod>(&self) -> &[T] {
        &cast_slice(self.words())[..self.length / size_of::<T>()]
    }
}

impl PartialEq for Raw {
    fn eq(&self, other: &Self) -> bool {
        (self.element, &self.shape, self.bytes()) == (other.element, &other.shape, other.bytes())
    }
}

impl Eq for Raw {}

impl Drop for Raw {
    /// Only secrets are stored as bytes.
    fn drop(&mut self) {
        if let (ElementType::Uint8, Words::Own(words)) = (self.element, &mut self.words) {
            words.zeroize();
        }
    }
}

thread_local! {
    static LENT: RefCell<Vec<Option<Raw>>> = RefCell::default();
    static SET_ASIDE: RefCell<Vec<Arc<Raw>>> = RefCell::default();
}

/// Lets the fields that `read` deserializes take those arrays.
pub fn lending<T>(arrays: Vec<Raw>, read: impl FnOnce() -> T) -> T {
    LENT.set(arrays.into_iter().map(Some).collect());
    let content = read();
    LENT.take();
    content
}

/// Collects the arrays of the fields that `write` serializes.
pub fn setting_aside<T>(write: impl FnOnce() -> T) -> (T, Vec<Arc<Raw>>) {
    SET_ASIDE.take();
    (write(), SET_ASIDE.take())
}

/// Each array serves one field, so checking a file takes time in proportion to its length.
fn taken<'de, D: Deserializer<'de>>(deserializer: D, types: &[ElementType], axes: usize) -> Result<Raw, D::Error> {
    let number = usize::deserialize(deserializer)?;
    let array = LENT.with_borrow_mut(|arrays| arrays.get_mut(number)?.take());
    array.filter(|array| types.contains(&array.element) && array.shape.len() == axes).ok_or_else(|| {
        de::Error::custom(format!("expected the number of an unused array of {types:?} with {axes} axes"))
    })
}

/// A stored array of `T` with that many axes. It dereferences to its elements in C order, and its clones share them.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor<T, const AXES: usize = 1>(Arc<Raw>, PhantomData<T>);

impl<T: Element, const AXES: usize> Tensor<T, AXES> {
    pub fn shape(&self) -> [usize; AXES] {
        std::array::from_fn(|axis| self.0.shape[axis])
    }
}

impl<T: Element> Tensor<T, 2> {
    pub fn row(&self, row: usize) -> &[T] {
        let [_, width] = self.shape();
        &self[row * width..][..width]
    }
}

impl Tensor<u64, 2> {
    /// Cuts words into rows of that width, which is not 0.
    pub fn from_rows(words: Vec<u64>, width: usize) -> Self {
        assert!(words.len().is_multiple_of(width));
        Self(Arc::new(Raw::of_words(vec![words.len() / width, width], words)), PhantomData)
    }
}

impl From<Vec<u64>> for Tensor<u64> {
    fn from(words: Vec<u64>) -> Self {
        Self(Arc::new(Raw::of_words(vec![words.len()], words)), PhantomData)
    }
}

impl Tensor<u8> {
    /// Holds the bytes of a secret, which are wiped when the last clone is dropped.
    pub(crate) fn secret(bytes: impl ExactSizeIterator<Item = u8>) -> crate::Result<Self> {
        let raw = Raw::filled(ElementType::Uint8, vec![bytes.len()], |places| {
            places.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
            Ok(())
        })?;
        Ok(Self(Arc::new(raw), PhantomData))
    }
}

impl<T: Element, const AXES: usize> Deref for Tensor<T, AXES> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.items()
    }
}

impl<T, const AXES: usize> Serialize for Tensor<T, AXES> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SET_ASIDE.with_borrow_mut(|arrays| {
            arrays.push(self.0.clone());
            (arrays.len() - 1).serialize(serializer)
        })
    }
}

impl<'de, T: Element, const AXES: usize> Deserialize<'de> for Tensor<T, AXES> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Arc::new(taken(deserializer, &[T::TYPE], AXES)?), PhantomData))
    }
}

/// A stored array of signed integers of any width.
pub struct Narrow<const AXES: usize>(Raw);

impl<const AXES: usize> Narrow<AXES> {
    pub fn shape(&self) -> [usize; AXES] {
        std::array::from_fn(|axis| self.0.shape[axis])
    }

    /// Returns the element at a position in C order.
    pub fn at(&self, position: usize) -> i64 {
        match self.0.element {
            ElementType::Int8 => self.0.items::<i8>()[position].into(),
            ElementType::Int16 => self.0.items::<i16>()[position].into(),
            ElementType::Int32 => self.0.items::<i32>()[position].into(),
            _ => self.0.items()[position],
        }
    }
}

impl<'de, const AXES: usize> Deserialize<'de> for Narrow<AXES> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use ElementType::{Int8, Int16, Int32, Int64};
        taken(deserializer, &[Int8, Int16, Int32, Int64], AXES).map(Self)
    }
}
