//! Finds the kernel that wrote out of bounds.
//!
//! An allocator's redzones surround whole blocks, but most buffers lie side by side in the arena.
//! So the bytes next to each of a call's arguments are also compared before and after it.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::block::{REDZONE_BYTES, Side};
use crate::instruction::Call;
use crate::machine::Addresses;
use crate::profile::KernelProfile;
use crate::program::{Buffer, Space};
use crate::{Block, Error};

/// The blocks of one run that have redzones.
pub(crate) struct Redzones<'a> {
    pub(crate) blocks: Vec<(Space, &'a Block)>,
    pub(crate) buffers: &'a [Buffer],
    pub(crate) sites: &'a [KernelProfile],
}

/// Bytes beside an argument, which its call must not change.
pub(crate) struct Guard {
    argument: usize,
    side: Side,
    bytes: *const [u8],
    before: Vec<u8>,
}

impl Redzones<'_> {
    /// Records what lies beside the arguments of a call that is about to be made. In a parallel
    /// sweep, only a worker's scratch is safe from the other workers.
    pub(crate) fn guard(
        &self,
        call: &Call,
        table: &Addresses,
        worker: Option<usize>,
    ) -> Vec<Guard> {
        let span = |start: *mut u8, bytes: usize| start.addr()..start.addr() + bytes;
        let arguments: Vec<Range<usize>> =
            call.buffers.iter().map(|&id| span(table.0[id], self.buffers[id].bytes)).collect();
        let mut guards = Vec::new();
        for (argument, own) in arguments.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
            let home = self.blocks.iter().find_map(|(space, block)| {
                let whole = span(block.address(), block.len());
                let settled = worker.is_none() || *space == Space::Scratch;
                (settled && whole.contains(&own.start)).then_some((block.address(), whole))
            });
            let Some((base, whole)) = home else { continue };
            let mut before = whole.start.max(own.start.saturating_sub(REDZONE_BYTES))..own.start;
            let mut after = own.end..whole.end.min(own.end + REDZONE_BYTES);
            for other in arguments.iter().filter(|other| !other.is_empty()) {
                if other.start < own.start {
                    before.start = before.start.max(other.end);
                }
                if other.end > own.end {
                    after.end = after.end.min(other.start);
                }
            }
            for (side, range) in [(Side::After, after), (Side::Before, before)] {
                if !range.is_empty() {
                    let bytes =
                        std::ptr::slice_from_raw_parts(base.with_addr(range.start), range.len());
                    // SAFETY: the range lies in a live block, and no other thread writes to it.
                    let before = unsafe { &*bytes }.to_vec();
                    guards.push(Guard { argument, side, bytes, before });
                }
            }
        }
        guards
    }

    /// Blames the call that has just been made for any damage.
    pub(crate) fn check(&self, call: &Call, guards: &[Guard]) -> Result<(), Error> {
        // SAFETY: as in `guard`, and the call has returned.
        let beside = guards.iter().find(|guard| *guard.before != *unsafe { &*guard.bytes });
        let beside = beside.map(|guard| (guard.side, format!("its argument {}", guard.argument)));
        let damage = beside.or_else(|| {
            self.blocks
                .iter()
                .find_map(|(space, block)| Some((block.damaged_side()?, name(*space))))
        });
        let Some((side, name)) = damage else { return Ok(()) };
        let place = match side {
            Side::Before => format!("before the start of {name}"),
            Side::After => format!("past the end of {name}"),
        };
        let site = &self.sites[call.site];
        let source = site.locations.first().map(|at| format!(" ({at})")).unwrap_or_default();
        Err(Error::OutOfBounds { kernel: format!("{}{source}", site.name), place })
    }
}

fn name(space: Space) -> String {
    match space {
        Space::Parameter(index) => format!("input {index}"),
        Space::Result(index) => format!("result {index}"),
        Space::Constant(index) => format!("constant {index}"),
        Space::Arena => "the arena".into(),
        Space::Scratch => "a worker's scratch".into(),
    }
}
