//! Memory from the operating system.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use crate::Error;
use crate::program::ALIGNMENT;

/// The size of a huge page. Blocks this large are mapped directly.
const HUGE_PAGE: usize = 2 << 20;

/// The size of each redzone.
pub(crate) const REDZONE_BYTES: usize = 1024;

/// What a redzone holds. Zero and all ones are too likely to be what a kernel writes.
const REDZONE_PATTERN: u8 = 0xA5;

/// Initialised memory, aligned to 64 bytes, which is freed when it is dropped.
#[derive(Debug)]
pub struct Block {
    /// The start of the allocation, which has `reserved(capacity)` bytes.
    base: NonNull<u8>,
    /// The bytes that may be used, redzones included.
    capacity: usize,
    /// The size of the redzone on each side.
    margin: usize,
    len: usize,
}

// SAFETY: a block owns its memory alone, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: a shared block gives only shared access.
unsafe impl Sync for Block {}

/// Where a redzone was overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Before,
    After,
}

impl Block {
    /// A block of `len` zero bytes.
    pub fn new(len: usize) -> Result<Self, Error> {
        let failure = Error::OutOfMemory { bytes: len };
        let capacity = Self::capacity_for(len).ok_or(failure.clone())?;
        let base = if capacity < HUGE_PAGE { allocate(capacity) } else { map(capacity) };
        Ok(Self { base: base.ok_or(failure)?, capacity, margin: 0, len })
    }

    /// A block with a redzone on each side. Its content reads as NaN in every usual float type,
    /// so that a result which depends on it shows.
    pub(crate) fn with_redzones(len: usize) -> Result<Self, Error> {
        let whole = Self::new(len.saturating_add(2 * REDZONE_BYTES));
        let mut block = whole.map_err(|_| Error::OutOfMemory { bytes: len })?;
        block.bytes_mut().fill(REDZONE_PATTERN);
        (block.margin, block.len) = (REDZONE_BYTES, len);
        block.bytes_mut().fill(0xFF);
        Ok(block)
    }

    /// The capacity of a block made for `len` bytes. Blocks of one capacity are interchangeable.
    pub(crate) fn capacity_for(len: usize) -> Option<usize> {
        let unit = if len < HUGE_PAGE { ALIGNMENT } else { HUGE_PAGE };
        len.max(1).checked_next_multiple_of(unit).filter(|&bytes| bytes < isize::MAX as usize / 2)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Gives a block without redzones another length, up to its capacity.
    pub(crate) fn resize(&mut self, len: usize) {
        assert!(self.margin == 0 && len <= self.capacity);
        self.len = len;
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn has_redzones(&self) -> bool {
        self.margin > 0
    }

    /// The address of the content. Writing through it needs exclusive use of the block.
    pub(crate) fn address(&self) -> *mut u8 {
        self.base.as_ptr().wrapping_add(self.margin)
    }

    /// The content.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range lies in the allocation, which was zeroed when it was made.
        unsafe { std::slice::from_raw_parts(self.address(), self.len) }
    }

    /// The content, for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.address(), self.len) }
    }

    /// The redzone that has been overwritten, if any has.
    pub(crate) fn damaged_side(&self) -> Option<Side> {
        let damaged = |offset: usize| {
            // SAFETY: both redzones lie in the allocation, and correct code never writes to them.
            let zone =
                unsafe { std::slice::from_raw_parts(self.base.as_ptr().add(offset), self.margin) };
            *zone != [REDZONE_PATTERN; REDZONE_BYTES][..self.margin]
        };
        let zones = [(Side::After, self.margin + self.len), (Side::Before, 0)];
        zones.into_iter().find(|&(_, offset)| damaged(offset)).map(|(side, _)| side)
    }
}

fn layout(capacity: usize) -> Layout {
    Layout::from_size_align(capacity, ALIGNMENT).expect("a small block has a valid layout")
}

fn allocate(capacity: usize) -> Option<NonNull<u8>> {
    // SAFETY: a capacity is never zero.
    NonNull::new(unsafe { alloc::alloc_zeroed(layout(capacity)) })
}

/// Maps `capacity` bytes at a multiple of the huge page size, and asks for huge pages.
fn map(capacity: usize) -> Option<NonNull<u8>> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping touches no existing memory, and the calls after it stay
    // within that mapping. Advice that the kernel refuses changes nothing.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), capacity + HUGE_PAGE, protection, flags, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        let head = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
        let base = start.byte_add(head);
        if head > 0 {
            libc::munmap(start, head);
        }
        libc::munmap(base.byte_add(capacity), HUGE_PAGE - head);
        #[cfg(target_os = "linux")]
        libc::madvise(base, capacity, libc::MADV_HUGEPAGE);
        NonNull::new(base.cast())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the capacity says which of `allocate` and `map` made the block, as in `new`.
        unsafe {
            if self.capacity < HUGE_PAGE {
                alloc::dealloc(self.base.as_ptr(), layout(self.capacity));
            } else {
                libc::munmap(self.base.as_ptr().cast(), self.capacity);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_zero_on_both_sides_of_the_huge_page_size() {
        for len in [0, 1, 64, HUGE_PAGE - 1, HUGE_PAGE, HUGE_PAGE + 1] {
            let block = Block::new(len).unwrap();
            assert_eq!(block.address().addr() % ALIGNMENT, 0);
            assert!(block.bytes() == vec![0; len]);
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for bytes in [1 << 60, usize::MAX] {
            assert_eq!(Block::new(bytes).unwrap_err(), Error::OutOfMemory { bytes });
            assert_eq!(Block::with_redzones(bytes).unwrap_err(), Error::OutOfMemory { bytes });
        }
    }
}
