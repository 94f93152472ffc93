//! Places buffers in one range of memory, so that those alive at the same time do not overlap.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::{Buffer, Place};

/// Every buffer starts on a cache line.
const ALIGNMENT: usize = 64;

/// Gives an offset to each buffer in the chosen place, and returns the size of the whole. The
/// largest go first, each to the lowest gap that holds it.
pub fn pack(buffers: &mut [Buffer], chosen: impl Fn(&Place) -> bool) -> usize {
    let size = |buffer: &Buffer| buffer.ty.bytes().next_multiple_of(ALIGNMENT);
    let mut order: Vec<&mut Buffer> = buffers.iter_mut().filter(|it| chosen(&it.place)).collect();
    order.sort_by_key(|buffer| Reverse(size(buffer)));
    let mut arena = Arena::new(order.iter().map(|it| it.life[1]).max().unwrap_or(0) + 1);
    let mut total = 0;
    for buffer in order {
        let placed = arena.place(buffer.life, size(buffer));
        (buffer.offset, total) = (placed.start, placed.end.max(total));
    }
    total
}

/// Disjoint ranges of bytes, each as its start and its end. Those that touch are one.
#[derive(Clone, Default)]
struct Taken(BTreeMap<usize, usize>);

impl Taken {
    /// The end of the last range that overlaps `bytes`.
    fn obstacle(&self, bytes: &Range<usize>) -> Option<usize> {
        self.0.range(..bytes.end).next_back().map(|it| *it.1).filter(|&end| end > bytes.start)
    }

    fn insert(&mut self, Range { mut start, mut end }: Range<usize>) {
        while let Some((&from, &to)) = self.0.range(..=end).next_back().filter(|it| *it.1 >= start)
        {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }
}

/// What is taken when, as a segment tree over the moments, so that a buffer need not be compared
/// with each of those alive beside it. Node 1 is all of time, and node `n` has the halves `2n` and
/// `2n + 1`.
struct Arena {
    /// The node of the first moment.
    first_leaf: usize,
    /// The buffers that have this node among the pieces of their lives.
    throughout: Vec<Taken>,
    /// The buffers that are born at one of this node's moments.
    born: Vec<Taken>,
}

impl Arena {
    fn new(moments: usize) -> Self {
        let first_leaf = moments.next_power_of_two();
        let nodes = vec![Taken::default(); 2 * first_leaf];
        Self { first_leaf, throughout: nodes.clone(), born: nodes }
    }

    /// Takes the lowest `size` bytes that are free from `birth` to `death`, both included.
    fn place(&mut self, [birth, death]: [usize; 2], size: usize) -> Range<usize> {
        if size == 0 {
            return 0..0;
        }
        let pieces = self.pieces(birth, death);
        let leaf = self.first_leaf + birth;
        let above = (0..=leaf.ilog2()).map(|level| leaf >> level);
        // Two lives overlap if either begins during the other.
        let older = above.clone().map(|node| &self.throughout[node]);
        let others: Vec<&Taken> = older.chain(pieces.iter().map(|&it| &self.born[it])).collect();
        let mut bytes = 0..size;
        while let Some(end) = others.iter().filter_map(|it| it.obstacle(&bytes)).max() {
            bytes = end..end.saturating_add(size);
        }
        pieces.iter().for_each(|&node| self.throughout[node].insert(bytes.clone()));
        above.for_each(|node| self.born[node].insert(bytes.clone()));
        bytes
    }

    /// The fewest nodes that make up the moments from `first` to `last`.
    fn pieces(&self, first: usize, last: usize) -> Vec<usize> {
        let (mut start, mut end) = (self.first_leaf + first, self.first_leaf + last + 1);
        let mut nodes = Vec::new();
        while start < end {
            nodes.extend((start % 2 == 1).then_some(start));
            nodes.extend((end % 2 == 1).then_some(end - 1));
            (start, end) = (start.div_ceil(2), end / 2);
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_buffer_gets_the_lowest_gap_that_is_free_for_all_its_life() {
        let mut arena = Arena::new(100);
        let mut placed: Vec<([usize; 2], Range<usize>)> = Vec::new();
        for number in 0..300usize {
            let birth = number * 37 % 100;
            let life = [birth, (birth + number.pow(2) % 41).min(99)];
            let size = 1 + number * 13 % 7;
            let is_free = |&start: &usize| {
                placed.iter().all(|([born, dead], bytes)| {
                    *dead < life[0]
                        || life[1] < *born
                        || bytes.end <= start
                        || start + size <= bytes.start
                })
            };
            let lowest = (0..usize::MAX).find(is_free).unwrap();
            assert_eq!(arena.place(life, size), lowest..lowest + size, "buffer {number}");
            placed.push((life, lowest..lowest + size));
        }
    }
}
