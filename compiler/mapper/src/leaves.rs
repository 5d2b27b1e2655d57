//! A small sorted set of nodes.

use std::ops::Deref;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Leaves<const MOST: usize> {
    count: u8,
    nodes: [u32; MOST],
}

impl<const MOST: usize> Leaves<MOST> {
    pub const NONE: Self = Self { count: 0, nodes: [0; MOST] };

    pub fn of(node: usize) -> Self {
        Self::NONE.then(node as u32)
    }

    fn then(mut self, node: u32) -> Self {
        self.nodes[self.count as usize] = node;
        self.count += 1;
        self
    }

    /// None if it has more than `most`.
    pub fn union(&self, other: &Self, most: usize) -> Option<Self> {
        let (mut union, mut left, mut right) = (Self::NONE, 0, 0);
        while left < self.len() || right < other.len() {
            if union.len() == most {
                return None;
            }
            let (a, b) = (*self.get(left).unwrap_or(&u32::MAX), *other.get(right).unwrap_or(&u32::MAX));
            union.nodes[union.count as usize] = a.min(b);
            union.count += 1;
            left += usize::from(a <= b);
            right += usize::from(b <= a);
        }
        Some(union)
    }

    pub fn without(&self, place: usize) -> Self {
        self.iter().filter(|&&node| node != self[place]).fold(Self::NONE, |rest, &node| rest.then(node))
    }

    /// A mask of the places of those that `other` has too.
    pub fn places_of(&self, other: &Self) -> usize {
        self.iter().enumerate().map(|(place, node)| usize::from(other.contains(node)) << place).sum()
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.iter().all(|node| self.contains(node))
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> + Clone {
        self.iter().map(|&node| node as usize)
    }
}

impl<const MOST: usize> Deref for Leaves<MOST> {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.nodes[..self.count as usize]
    }
}
