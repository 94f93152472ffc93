//! The second and third tiers of streaming: values that exist one slice at a time.
//!
//! A *sweep* is a loop over slices along one index. Its body has a copy of each statement that
//! makes or uses the streamed values, shortened along that index. Slices that fit a core's cache
//! run in parallel, each worker with its own scratch. Larger ones run in turn, with their kernels
//! in parallel. A slice that is still large is swept again, along another index.

mod alignment;
mod body;
mod group;
mod tiling;

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::Effort;
use crate::cost::{PRIVATE_CACHE, SHARED_CACHE, is_product};
use crate::program::{Block, Id, Kind, Statement, Values};
use crate::report::{Fate, Obstacle};
use group::Group;

/// A value is worth a look if it takes much of the shared cache.
pub const LEAST_STREAMED: usize = SHARED_CACHE / 2;

/// Inside a serial sweep, it is if it does not fit a core's own.
const LEAST_STREAMED_IN_A_SWEEP: usize = 3 * PRIVATE_CACHE;

/// Streams the large values of `block`, and of the blocks inside it.
pub fn sweep(block: &mut Block, values: &mut Values, effort: Effort) {
    sweep_within(block, values, effort, Nesting::None);
}

/// The sweeps that a block is in.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Nesting {
    None,
    Serial,
    Parallel,
}

fn sweep_within(block: &mut Block, values: &mut Values, effort: Effort, nesting: Nesting) {
    let least = match nesting {
        Nesting::None => LEAST_STREAMED,
        Nesting::Serial => LEAST_STREAMED_IN_A_SWEEP,
        // Cutting a worker's slice again saves little, and hides its masks from the inner kernels.
        Nesting::Parallel => SHARED_CACHE,
    };
    let mut stored = FxHashSet::default();
    loop {
        let streamed = streamable(block, values, least.min(effort.largest_value), &stored, nesting);
        let is_sink = |statement: &Statement| {
            !statement.outputs.iter().any(|id| streamed.contains(id))
                && statement.inputs.iter().any(|id| streamed.contains(id))
        };
        let Some(sink) = block.statements.iter().position(is_sink) else { break };
        let groups = Group::grow_each_way(block, values, &streamed, sink);
        let outcome = groups.map_err(|id| (vec![id], Obstacle::NoCommonIndex)).and_then(|groups| {
            let ids = groups[0].streamed_values(block, &streamed);
            let tiled = tiling::choose(groups, block, values, &streamed, effort, nesting);
            tiled.ok_or((ids, Obstacle::NoGain))
        });
        match outcome {
            Ok((group, tiling)) => body::install(block, values, &streamed, &group, tiling),
            Err((ids, obstacle)) => {
                if nesting == Nesting::None {
                    ids.iter().for_each(|&id| values.decide(id, Fate::Stored(obstacle)));
                }
                stored.extend(ids);
            }
        }
    }
    if nesting == Nesting::None {
        read_rows_once(block, values, effort);
    }
    for statement in &mut block.statements {
        let inner = match statement.kind {
            Kind::Sweep { chunks: 2.., .. } => Nesting::Parallel,
            Kind::Sweep { .. } if nesting == Nesting::None => Nesting::Serial,
            _ => nesting,
        };
        statement.blocks.iter_mut().for_each(|block| sweep_within(block, values, effort, inner));
    }
}

/// Sweeps the statements that read the same rows of a large stored value, as the mean, the variance
/// and the result of a normalisation do, so that they make one pass over memory.
fn read_rows_once(block: &mut Block, values: &mut Values, effort: Effort) {
    let mut first = 0;
    let streamed = BTreeSet::new();
    while let Some(statement) = block.statements.get(first) {
        let is_plain = statement.formula().is_some_and(|formula| !is_product(formula));
        let large =
            statement.operands().iter().find(|&&id| is_plain && values.bytes(id) > SHARED_CACHE);
        let groups =
            large.map_or(Vec::new(), |&large| Group::rereading(block, values, first, large));
        match tiling::choose(groups, block, values, &streamed, effort, Nesting::None) {
            Some((group, tiling)) => body::install(block, values, &streamed, &group, tiling),
            None => first += 1,
        }
    }
}

/// The values over `least` bytes that need not exist whole.
fn streamable(
    block: &Block,
    values: &mut Values,
    least: usize,
    stored: &FxHashSet<Id>,
    nesting: Nesting,
) -> BTreeSet<Id> {
    let used_by = |kinds: fn(&Kind) -> bool| -> FxHashSet<Id> {
        block.statements.iter().filter(|it| kinds(&it.kind)).flat_map(Statement::uses).collect()
    };
    let in_control_flow = used_by(|kind| matches!(kind, Kind::While | Kind::Case));
    let in_sweeps = used_by(|kind| matches!(kind, Kind::Sweep { .. }));
    let mut streamed = BTreeSet::new();
    for statement in &block.statements {
        if !statement.outputs.iter().any(|&id| values.bytes(id) > least) {
            continue;
        }
        let any_output = |test: &dyn Fn(&Id) -> bool| statement.outputs.iter().any(test);
        let obstacle = match statement.kind {
            Kind::Sweep { .. } | Kind::Empty | Kind::Constant(_) => continue,
            _ if any_output(&|id| stored.contains(id)) => continue,
            _ if any_output(&|id| block.results.contains(id) || in_control_flow.contains(id)) => {
                Obstacle::ControlFlow
            }
            _ if any_output(&|id| in_sweeps.contains(id)) => Obstacle::NoCommonIndex,
            Kind::While | Kind::Case => Obstacle::ControlFlow,
            _ if alignment::cuts(statement, values).is_empty() => Obstacle::Indivisible,
            _ => {
                streamed.extend(&statement.outputs);
                continue;
            }
        };
        for &id in statement.outputs.iter().filter(|_| nesting == Nesting::None) {
            if values[values[id].origin].fate.is_none() {
                values.decide(id, Fate::Stored(obstacle));
            }
        }
    }
    streamed
}
