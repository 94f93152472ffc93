//! Which processes a collective op joins.

use runnel_core::{Attribute, Operation};

/// The attributes that choose the processes of a collective op.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessGroups {
    /// The rows of `replica_groups`, without their padding, or those of `source_target_pairs`.
    /// `None` if the groups are given as axes of a mesh.
    pub groups: Option<Vec<Vec<usize>>>,
    /// The handle of the channel, or 0 if there is none.
    pub channel_id: i64,
    /// Whether the groups hold flattened ids of replica and partition.
    pub use_global_device_ids: bool,
    /// Whether the last operand gives the root of each of the others.
    pub has_dynamic_root: bool,
}

impl ProcessGroups {
    /// The attributes of a collective op.
    pub fn of(op: &Operation) -> Self {
        let table = op.attribute("replica_groups").or_else(|| op.attribute("source_target_pairs"));
        let handle = op.attribute("channel_handle").and_then(|handle| handle.field("handle"));
        Self {
            groups: table.and_then(rows),
            channel_id: handle.and_then(Attribute::as_integer).unwrap_or(0),
            use_global_device_ids: op.flag("use_global_device_ids"),
            has_dynamic_root: op.flag("has_dynamic_root"),
        }
    }
}

fn rows(table: &Attribute) -> Option<Vec<Vec<usize>>> {
    let width = *table.as_dense()?.ty().shape.get(1)?;
    let row = |row: &[i64]| row.iter().filter_map(|&id| usize::try_from(id).ok()).collect();
    Some(table.to_integers()?.chunks(width.max(1)).map(row).collect())
}
