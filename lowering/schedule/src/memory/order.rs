//! Orders statements for a low peak of memory.

use rustc_hash::FxHashMap;

use crate::program::{Block, Id, Statement, Values};

/// Delays each statement whose outputs are larger than its inputs until they are needed.
pub fn delay_growth(block: &mut Block, values: &Values) {
    let bytes =
        |ids: &[Id]| ids.iter().fold(0usize, |sum, &id| sum.saturating_add(values.bytes(id)));
    let mut waiting: Vec<Option<Statement>> = Vec::new();
    let mut producers = FxHashMap::default();
    for statement in std::mem::take(&mut block.statements) {
        let can_wait = statement.blocks.is_empty() && !statement.has_effects();
        if can_wait && bytes(&statement.outputs) > bytes(&statement.inputs) {
            producers.extend(statement.outputs.iter().map(|&id| (id, waiting.len())));
            waiting.push(Some(statement));
            continue;
        }
        let mut needed = Vec::new();
        let mut pending = statement.uses();
        while let Some(id) = pending.pop() {
            if let Some(&at) = producers.get(&id)
                && let Some(producer) = waiting[at].take()
            {
                pending.extend(&producer.inputs);
                needed.push((at, producer));
            }
        }
        needed.sort_by_key(|entry| entry.0);
        block.statements.extend(needed.into_iter().map(|entry| entry.1).chain([statement]));
    }
    block.statements.extend(waiting.into_iter().flatten());
}
