//! Orders as unsigned keys, and the recognition of comparators that are such an order.

use std::cmp::Ordering;

use runnel_ein::{Expr, Graph, Import, Node, Verbatim};
use runnel_math::total_order_key;
use runnel_tensor::{Comparison, ElementType, Indices, UnaryOp};

use crate::scalar_function::ScalarFunction;

/// A comparator is tried on all three outcomes for each key, so their number is bounded.
const MOST_KEYS: usize = 7;

/// The function from an element to unsigned keys that sort as `comparator` does, if it compares
/// some functions of its two elements lexicographically.
///
/// The comparator takes the parts of the first element, then those of the second.
pub(super) fn sort_keys(comparator: &ScalarFunction) -> Option<ScalarFunction> {
    let parts = comparator.parameters.len() / 2;
    let types: Vec<ElementType> = (0..parts).map(|part| comparator.parameter_type(part)).collect();
    let mut found = None;
    let function = ScalarFunction::new(&types, |graph, element| {
        found = find_keys(comparator, graph, element);
        found.clone().unwrap_or_default()
    });
    found.filter(|keys| !keys.is_empty() && comparator.captures.is_empty()).map(|_| function)
}

/// A comparison of one key of the two elements.
struct Test {
    node: Node,
    op: Comparison,
    key: usize,
    /// Whether the second element is on the left.
    swapped: bool,
}

fn find_keys(
    comparator: &ScalarFunction,
    graph: &mut Graph,
    element: &[Node],
) -> Option<Vec<Node>> {
    let parts = element.len();
    let uses =
        |node, side: usize| (0..parts).any(|k| comparator.depends_on(node, side * parts + k));
    let (mut keys, mut tests) = (Vec::new(), Vec::new());
    for node in comparator.graph.reachable(comparator.results.iter().copied()) {
        let Expr::Compare(op, x, y) = comparator.graph[node] else { continue };
        let sides = [x, y].map(|operand| [uses(operand, 0), uses(operand, 1)]);
        if !matches!(sides, [[true, false], [false, true]] | [[false, true], [true, false]]) {
            continue;
        }
        // With both elements the same, one key of each is the same node.
        let both = comparator.substitute(graph, &[x, y], &element.repeat(2), |operand| operand);
        if both[0] != both[1] {
            return None;
        }
        let key = keys.iter().position(|&key| key == both[0]).unwrap_or(keys.len());
        if key == keys.len() {
            keys.push(both[0]);
        }
        tests.push(Test { node, op, key, swapped: sides[0][1] });
    }
    if keys.len() > MOST_KEYS {
        return None;
    }
    let mut table = truth_table(comparator, &tests, keys.len())?;
    let mut sorted = Vec::new();
    while table.iter().any(|row| row.1) {
        let decides = |&(key, first): &(usize, Ordering)| {
            let mut unequal = table.iter().filter(|row| row.0[key].is_ne()).peekable();
            unequal.peek().is_some() && unequal.all(|row| row.1 == (row.0[key] == first))
        };
        let directions = |key| [(key, Ordering::Less), (key, Ordering::Greater)];
        let (key, first) = (0..keys.len()).flat_map(directions).find(decides)?;
        table.retain(|row| row.0[key].is_eq());
        sorted.push(unsigned_key(graph, keys[key], first));
    }
    Some(sorted)
}

/// What the comparator says for each outcome of comparing the keys, if that is all it depends on.
fn truth_table(
    comparator: &ScalarFunction,
    tests: &[Test],
    keys: usize,
) -> Option<Vec<(Vec<Ordering>, bool)>> {
    let row = |choice: Vec<usize>| {
        let orders: Vec<Ordering> = choice.iter().map(|outcome| outcome.cmp(&1)).collect();
        let mut graph = Graph::new();
        let mut import = Import::new(&comparator.graph, Verbatim);
        for test in tests {
            let order = if test.swapped { orders[test.key].reverse() } else { orders[test.key] };
            import.replace(test.node, graph.bool(test.op.holds_for(Some(order))));
        }
        let answer = import.node(&mut graph, comparator.results[0]);
        Some((orders, graph.as_constant(answer)?.to_bool()))
    };
    Indices::new(&vec![3; keys]).map(|choice| row(choice.to_vec())).collect()
}

/// The key under which elements ascend, when the one whose `x` compares as `first` comes first.
fn unsigned_key(graph: &mut Graph, mut x: Node, first: Ordering) -> Node {
    if graph.ty(x).is_float() {
        // The zeros are equal. A NaN would make the comparator no order, so it may go anywhere.
        let zero = graph.float(graph.ty(x), 0.0);
        let is_zero = graph.compare(Comparison::Eq, x, zero);
        x = graph.select(is_zero, zero, x);
    }
    let key = total_order_key(graph, x);
    if first.is_lt() { key } else { graph.unary(UnaryOp::Not, key) }
}
