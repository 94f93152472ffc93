//! Chooses the statements of one sweep.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::alignment::{Along, Cut, cuts};
use crate::program::{Block, Id, Values};

/// Statements that can run together, slice by slice.
#[derive(Clone, Default)]
pub struct Group {
    /// How each member is cut, by its position in the block.
    pub members: BTreeMap<usize, Cut>,
    /// The dimension along which each value that the members give is sliced.
    pub sliced: BTreeMap<Id, usize>,
    /// The large stored value that members read slice by slice, with the dimension that is cut.
    /// A slice of it is still in the cache for its second reader.
    pub reread: BTreeMap<Id, usize>,
}

struct Search<'a> {
    block: &'a Block,
    values: &'a Values,
    streamed: &'a BTreeSet<Id>,
    producers: FxHashMap<Id, usize>,
}

impl Group {
    /// For each way to cut the statement at `sink`, the largest group around it. If there is no
    /// way, the error is a streamed value that stands in it.
    pub fn grow_each_way(
        block: &Block,
        values: &Values,
        streamed: &BTreeSet<Id>,
        sink: usize,
    ) -> Result<Vec<Self>, Id> {
        let search = Search { block, values, streamed, producers: block.producers() };
        let mut obstacles = Vec::new();
        let mut groups = Vec::new();
        for cut in cuts(&block.statements[sink], values) {
            let mut group = Self::default();
            match search.join(&mut group, sink, cut, &FxHashSet::default()) {
                Ok(()) => groups.push(search.grow(group, sink)),
                Err(id) => obstacles.push(id),
            }
        }
        // Storing the earliest obstacle leaves the most to stream.
        let inputs = block.statements[sink].inputs.iter().filter(|id| streamed.contains(id));
        match obstacles.into_iter().chain(inputs.copied()).min_by_key(|id| search.producers[id]) {
            Some(obstacle) if groups.is_empty() => Err(obstacle),
            _ => Ok(groups),
        }
    }

    /// For each way to cut the statement at `first` along the rows of the stored value `large`,
    /// the group of the statements that can read those rows while they are in the cache.
    pub fn rereading(block: &Block, values: &Values, first: usize, large: Id) -> Vec<Self> {
        let search =
            Search { block, values, streamed: &BTreeSet::new(), producers: block.producers() };
        let statement = &block.statements[first];
        let by_rows = |cut: &Cut| {
            !cut.outputs.is_empty() && cut.inputs_of(statement).any(|it| it == (large, Some(0)))
        };
        let groups = cuts(statement, values).into_iter().filter(by_rows).filter_map(|cut| {
            let mut group = Self { reread: BTreeMap::from([(large, 0)]), ..Self::default() };
            search.join(&mut group, first, cut, &FxHashSet::default()).ok()?;
            Some(search.grow(group, first))
        });
        groups.filter(|group| group.members.len() > 1).collect()
    }

    /// The size of the dimension that is cut.
    pub fn extent(&self) -> usize {
        self.members.values().next().map_or(1, |cut| cut.extent)
    }

    /// The positions of the members that make streamed values which other statements need too.
    pub fn repeated(&self, block: &Block, streamed: &BTreeSet<Id>) -> Vec<usize> {
        let mut needed = FxHashSet::default();
        let mut repeated = Vec::new();
        for (at, statement) in block.statements.iter().enumerate().rev() {
            let is_member = self.members.contains_key(&at);
            let runs_elsewhere = match statement.outputs.iter().any(|id| streamed.contains(id)) {
                true => statement.outputs.iter().any(|id| needed.contains(id)),
                false => !is_member,
            };
            if runs_elsewhere {
                needed.extend(statement.inputs.iter().copied());
                repeated.extend(is_member.then_some(at));
            }
        }
        repeated
    }

    /// The values that will exist only as slices.
    pub fn streamed_values(&self, block: &Block, streamed: &BTreeSet<Id>) -> Vec<Id> {
        let outputs = self.members.keys().flat_map(|&at| &block.statements[at].outputs);
        outputs.copied().filter(|id| streamed.contains(id)).collect()
    }
}

impl Search<'_> {
    fn is_streamed(&self, at: usize) -> bool {
        self.block.statements[at].outputs.iter().any(|id| self.streamed.contains(id))
    }

    /// Adds a statement, and those that make the streamed values that it needs. `late` holds the
    /// values that are complete only after the sweep.
    fn join(&self, group: &mut Group, at: usize, cut: Cut, late: &FxHashSet<Id>) -> Result<(), Id> {
        let mut pending = vec![(at, cut)];
        while let Some((at, cut)) = pending.pop() {
            let statement = &self.block.statements[at];
            group.sliced.extend(cut.outputs_of(statement));
            for (id, dimension) in cut.inputs_of(statement) {
                match group.sliced.get(&id).or(group.reread.get(&id)) {
                    Some(&sliced) if Some(sliced) == dimension => {}
                    None if self.streamed.contains(&id) => {
                        let at = self.producers[&id];
                        let producer = &self.block.statements[at];
                        let gives = |cut: &Cut| {
                            cut.outputs_of(producer)
                                .any(|it| Some(it) == dimension.map(|d| (id, d)))
                        };
                        let cut = cuts(producer, self.values).into_iter().find(gives).ok_or(id)?;
                        group.sliced.extend(cut.outputs_of(producer));
                        pending.push((at, cut));
                    }
                    None if !late.contains(&id) => {}
                    _ => return Err(id),
                }
            }
            group.members.insert(at, cut);
        }
        Ok(())
    }

    /// Takes in each later statement that uses the group's values and can be cut to match.
    fn grow(&self, mut group: Group, sink: usize) -> Group {
        let statements = &self.block.statements;
        // What is computed from the members' stored outputs, and what from any of their outputs.
        let mut late: FxHashSet<Id> = statements[sink].outputs.iter().copied().collect();
        let mut related = self.related(&group);
        for (at, statement) in statements.iter().enumerate().skip(sink + 1) {
            let uses = statement.uses();
            let is_late = uses.iter().any(|id| late.contains(id));
            let is_related = is_late || uses.iter().any(|id| related.contains(id));
            if self.is_streamed(at) {
                related.extend(statement.outputs.iter().filter(|_| is_related));
            } else if is_related && let Some(grown) = self.grown(&group, at, &late) {
                group = grown;
                related.extend(self.related(&group));
                late.extend(&statement.outputs);
            }
            late.extend(statement.outputs.iter().filter(|_| is_late));
        }
        self.prune(&mut group);
        group
    }

    /// The group's streamed values, and the others that are computed from them.
    fn related(&self, group: &Group) -> FxHashSet<Id> {
        let mut related: FxHashSet<Id> =
            group.streamed_values(self.block, self.streamed).into_iter().collect();
        related.extend(group.reread.keys());
        for (at, statement) in self.block.statements.iter().enumerate() {
            if self.is_streamed(at) && statement.inputs.iter().any(|id| related.contains(id)) {
                related.extend(&statement.outputs);
            }
        }
        related
    }

    fn grown(&self, group: &Group, at: usize, late: &FxHashSet<Id>) -> Option<Group> {
        let statement = &self.block.statements[at];
        let reads_streamed = statement.inputs.iter().any(|id| self.streamed.contains(id));
        let suits = |cut: &Cut| {
            cut.extent == group.extent()
                && (reads_streamed || matches!(cut.along, Along::Axis(_) | Along::Batch))
        };
        cuts(statement, self.values).into_iter().filter(suits).find_map(|cut| {
            let mut grown = group.clone();
            self.join(&mut grown, at, cut, late).ok().map(|()| grown)
        })
    }

    /// Drops the members that touch no streamed or reread value, and that no other member needs.
    fn prune(&self, group: &mut Group) {
        let mut needed = FxHashSet::default();
        for at in group.members.keys().copied().rev().collect::<Vec<_>>() {
            let statement = &self.block.statements[at];
            if statement
                .inputs
                .iter()
                .any(|id| self.streamed.contains(id) || group.reread.contains_key(id))
                || statement.outputs.iter().any(|id| needed.contains(id))
            {
                needed.extend(statement.inputs.iter().copied());
            } else {
                group.members.remove(&at);
                group.sliced.retain(|id, _| !statement.outputs.contains(id));
            }
        }
    }
}
