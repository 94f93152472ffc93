//! Where a device's memory comes from.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::{Block, Error, lock};

/// A source of memory for buffers and temporary values.
///
/// A method that a later release adds will have a default.
pub trait Allocator: Send + Sync {
    /// A block of exactly `bytes` bytes, whose content is arbitrary.
    fn allocate(&self, bytes: usize) -> Result<Block, Error>;

    /// Takes back a block that [`allocate`](Self::allocate) gave.
    fn release(&self, block: Block);

    /// How much has been allocated.
    fn usage(&self) -> Usage;
}

/// What an allocator has handed out, in the bytes that were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The bytes that have not been released.
    pub live_bytes: usize,
    /// The most that have been live at once.
    pub peak_bytes: usize,
    /// How many blocks have come from the operating system.
    pub system_allocations: usize,
}

impl Usage {
    fn check_room(&self, bytes: usize, capacity: usize) -> Result<(), Error> {
        if bytes > capacity - self.live_bytes { Err(Error::OutOfMemory { bytes }) } else { Ok(()) }
    }

    fn add(&mut self, bytes: usize) {
        self.live_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
    }
}

/// How far a pool's live and idle memory together may exceed the peak of its live memory.
const POOL_SLACK: usize = 32 << 20;

/// The default allocator. It keeps released blocks, so that a repeated run has no page faults.
#[derive(Debug)]
pub struct PoolingAllocator {
    capacity: usize,
    pool: Mutex<Pool>,
}

#[derive(Debug, Default)]
struct Pool {
    usage: Usage,
    /// Released blocks, by capacity.
    idle: FxHashMap<usize, Vec<Block>>,
    idle_bytes: usize,
}

impl Pool {
    fn take(&mut self, bytes: usize) -> Option<Block> {
        let mut block = self.idle.get_mut(&Block::capacity_for(bytes)?)?.pop()?;
        self.idle_bytes -= block.capacity();
        block.resize(bytes);
        Some(block)
    }

    fn shrink_to(&mut self, idle_bytes: usize) {
        self.idle.retain(|capacity, blocks| {
            while self.idle_bytes > idle_bytes && blocks.pop().is_some() {
                self.idle_bytes -= capacity;
            }
            !blocks.is_empty()
        });
    }
}

impl PoolingAllocator {
    /// An allocator that refuses to have more than `capacity` bytes live.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, pool: Mutex::default() }
    }
}

impl Allocator for PoolingAllocator {
    fn allocate(&self, bytes: usize) -> Result<Block, Error> {
        let mut pool = lock(&self.pool);
        pool.usage.check_room(bytes, self.capacity)?;
        let block = match pool.take(bytes) {
            Some(block) => block,
            None => {
                let live = pool.usage.live_bytes + bytes;
                let allowed = pool.usage.peak_bytes.max(live).saturating_add(POOL_SLACK);
                pool.shrink_to(allowed.min(self.capacity) - live);
                let block = Block::new(bytes)?;
                pool.usage.system_allocations += 1;
                block
            }
        };
        pool.usage.add(bytes);
        Ok(block)
    }

    fn release(&self, block: Block) {
        let mut pool = lock(&self.pool);
        pool.usage.live_bytes -= block.bytes().len();
        pool.idle_bytes += block.capacity();
        pool.idle.entry(block.capacity()).or_default().push(block);
    }

    fn usage(&self) -> Usage {
        lock(&self.pool).usage
    }
}

/// An allocator for finding faults in generated code.
///
/// Each block has a redzone on both sides. A run on such blocks checks them, and the memory around
/// each of a kernel's arguments, after every kernel, and fails with [`Error::OutOfBounds`].
#[derive(Debug)]
pub struct RedzoneAllocator {
    capacity: usize,
    usage: Mutex<Usage>,
}

impl RedzoneAllocator {
    /// An allocator that refuses to have more than `capacity` bytes live.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, usage: Mutex::default() }
    }
}

impl Allocator for RedzoneAllocator {
    fn allocate(&self, bytes: usize) -> Result<Block, Error> {
        let mut usage = lock(&self.usage);
        usage.check_room(bytes, self.capacity)?;
        let block = Block::with_redzones(bytes)?;
        usage.system_allocations += 1;
        usage.add(bytes);
        Ok(block)
    }

    fn release(&self, block: Block) {
        lock(&self.usage).live_bytes -= block.bytes().len();
    }

    fn usage(&self) -> Usage {
        *lock(&self.usage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_block_is_used_again() {
        let allocator = PoolingAllocator::new(usize::MAX);
        allocator.release(allocator.allocate(1000).unwrap());
        assert_eq!(allocator.allocate(990).unwrap().bytes().len(), 990);
        let expected = Usage { live_bytes: 990, peak_bytes: 1000, system_allocations: 1 };
        assert_eq!(allocator.usage(), expected);
    }

    #[test]
    fn idle_blocks_do_not_pile_up() {
        let allocator = PoolingAllocator::new(usize::MAX);
        for mebibytes in 20..60 {
            allocator.release(allocator.allocate(mebibytes << 20).unwrap());
            assert!(lock(&allocator.pool).idle_bytes <= ((mebibytes + 2) << 20) + POOL_SLACK);
        }
    }

    #[test]
    fn the_capacity_is_kept() {
        let allocators: [&dyn Allocator; 2] =
            [&PoolingAllocator::new(100), &RedzoneAllocator::new(100)];
        for allocator in allocators {
            let block = allocator.allocate(60).unwrap();
            assert_eq!(allocator.allocate(41).unwrap_err(), Error::OutOfMemory { bytes: 41 });
            allocator.release(block);
            assert!(allocator.allocate(100).is_ok());
        }
    }
}
