//! Places buffers in one range of memory, so that those alive at the same time do not overlap.

use std::cmp::Reverse;

use super::{Buffer, Place};

/// Every buffer starts on a cache line.
const ALIGNMENT: usize = 64;

/// Moments are grouped in spans of this many, so that a buffer is compared only with those that
/// are alive near it.
const SPAN: usize = 64;

/// Gives an offset to each buffer in the chosen place, and returns the size of the whole. The
/// largest go first, each to the lowest gap that holds it.
pub fn pack(buffers: &mut [Buffer], chosen: impl Fn(&Place) -> bool) -> usize {
    let size = |buffer: &Buffer| buffer.ty.bytes().next_multiple_of(ALIGNMENT);
    let mut order: Vec<usize> =
        (0..buffers.len()).filter(|&at| chosen(&buffers[at].place)).collect();
    order.sort_by_key(|&at| Reverse(size(&buffers[at])));
    let last = order.iter().map(|&at| buffers[at].life[1]).max().unwrap_or(0);
    let mut placed: Vec<Vec<usize>> = vec![Vec::new(); last / SPAN + 1];
    let mut total = 0;
    for at in order {
        let [birth, death] = buffers[at].life;
        let spans = &mut placed[birth / SPAN..=death / SPAN];
        let near = spans.iter().flatten().map(|&other| &buffers[other]);
        let alive = near.filter(|other| other.life[0] <= death && birth <= other.life[1]);
        let mut taken: Vec<(usize, usize)> =
            alive.map(|other| (other.offset, size(other))).collect();
        taken.sort_unstable();
        let mut offset = 0usize;
        for (start, length) in taken {
            if offset.saturating_add(size(&buffers[at])) <= start {
                break;
            }
            offset = offset.max(start.saturating_add(length));
        }
        buffers[at].offset = offset;
        total = offset.saturating_add(size(&buffers[at])).max(total);
        spans.iter_mut().for_each(|span| span.push(at));
    }
    total
}
