//! Chooses what the forward code of a region keeps, as a minimum cut of its data flow.

use std::collections::VecDeque;

use runnel_core::{Module, Operation, Value};
use rustc_hash::FxHashMap;

/// The values with the fewest bytes from which `needed` can be computed again, without the
/// `changing` arguments and without repeating an effect. Of equal choices it takes the latest.
pub fn cheapest_to_keep(
    module: &Module,
    ops: &[Operation],
    changing: &[Value],
    needed: &[Value],
) -> Vec<Value> {
    // The flow runs against the data, from what is needed to what cannot be had again. A value is
    // an edge, from the node that its users reach to the next node.
    let mut network = Network::default();
    let (source, sink) = (network.node(), network.node());
    let mut nodes: FxHashMap<Value, usize> = FxHashMap::default();
    let mut order = Vec::new();
    let mut define = |network: &mut Network, value: Value, origin: usize| {
        let node = network.node();
        let bytes = module.tensor_type(value).map_or(usize::MAX, |ty| ty.bytes());
        network.connect(node, origin, bytes as u128 + 1);
        order.push((value, node, origin));
        (value, node)
    };
    nodes.extend(changing.iter().map(|&value| define(&mut network, value, sink)));
    for op in ops {
        let inputs: Vec<usize> = match op.is_pure() {
            true => op.used_values().iter().filter_map(|it| nodes.get(it).copied()).collect(),
            false => vec![sink],
        };
        if !inputs.is_empty() {
            let origin = network.node();
            inputs.into_iter().for_each(|input| network.connect(origin, input, UNLIMITED));
            nodes.extend(op.results.iter().map(|&value| define(&mut network, value, origin)));
        }
    }
    for &node in needed.iter().filter_map(|value| nodes.get(value)) {
        network.connect(source, node, UNLIMITED);
    }
    let reached = network.saturate(source, sink);
    order.retain(|&(_, node, origin)| reached[node] && !reached[origin]);
    order.into_iter().map(|(value, ..)| value).collect()
}

const UNLIMITED: u128 = u128::MAX / 2;

#[derive(Default)]
struct Network {
    /// The edges that leave each node.
    exits: Vec<Vec<usize>>,
    /// Where each edge goes, and how much more it can carry. Edge `e ^ 1` is the reverse of `e`.
    edges: Vec<(usize, u128)>,
}

impl Network {
    fn node(&mut self) -> usize {
        self.exits.push(Vec::new());
        self.exits.len() - 1
    }

    fn connect(&mut self, from: usize, to: usize, capacity: u128) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            self.exits[from].push(self.edges.len());
            self.edges.push((to, capacity));
        }
    }

    /// Sends the greatest flow, by shortest paths, and tells which nodes it can then still reach.
    fn saturate(&mut self, source: usize, sink: usize) -> Vec<bool> {
        loop {
            let mut entries: Vec<Option<usize>> = vec![None; self.exits.len()];
            let mut pending = VecDeque::from([source]);
            while let Some(node) = pending.pop_front().filter(|_| entries[sink].is_none()) {
                for &edge in &self.exits[node] {
                    let (next, room) = self.edges[edge];
                    if room > 0 && next != source && entries[next].is_none() {
                        entries[next] = Some(edge);
                        pending.push_back(next);
                    }
                }
            }
            let before = |&edge: &usize| entries[self.edges[edge ^ 1].0];
            let path: Vec<usize> = std::iter::successors(entries[sink], before).collect();
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).min() else {
                return entries.iter().map(Option::is_some).collect();
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
        }
    }
}
