//! The results of an op as definitions, one for each.

use std::borrow::Cow;

use runnel_core::{Module, Operation};
use runnel_ein::{Ein, Expr, Formula, Graph, Import, Load, Node, Source, Write, formula_of};
use runnel_tensor::{BinaryOp, Comparison};

/// A definition of each result of `op`, over the op's operands, or else none at all.
pub fn definitions<'a>(module: &Module, op: &'a Operation) -> Vec<Cow<'a, Formula>> {
    let Some(formula) = formula_of(op) else { return Vec::new() };
    let graph = formula.graph();
    match (op.kind(), &op.results[..]) {
        (Some(Ein::Define), [_]) => vec![Cow::Borrowed(formula)],
        // These are the two parts of a complex tensor.
        (Some(Ein::Define), [_, _]) if graph.nodes().all(|node| is_separable(graph, node)) => {
            let alone = |write: &Write| {
                Cow::Owned(Formula::new(
                    graph,
                    formula.axes(),
                    &[Write { result: 0, ..write.clone() }],
                ))
            };
            formula.writes().iter().map(alone).collect()
        }
        (Some(Ein::Update), &[result]) => {
            let shape = module.tensor_type(result).map(|ty| &ty.shape[..]);
            let definition = shape.and_then(|it| as_select(formula, it, op.operands.len() - 1));
            definition.map(Cow::Owned).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn is_separable(graph: &Graph, node: Node) -> bool {
    graph.as_reduction(node).is_none_or(|reduction| reduction.parts() == 1)
}

/// An update that adds once to each of some elements, as a select between the new value and that
/// of the operand `initial`. The gradient of a diagonal is one.
fn as_select(update: &Formula, shape: &[usize], initial: usize) -> Option<Formula> {
    let (source, [write]) = (update.graph(), update.writes()) else { return None };
    let Expr::Binary(BinaryOp::Add, old, added) = source[write.value] else { return None };
    let reads_element = matches!(
        &source[old],
        Expr::Load(Load { source: Source::Result(0), indices, .. }) if *indices == write.indices
    );
    let is_in_range = |(&index, &extent): (&Node, &usize)| {
        !source.reads_memory(index)
            && runnel_ein::Range::of_extent(extent).covers(source.range(index))
    };
    let is_plain = write.guard.is_none() && write.indices.iter().zip(shape).all(is_in_range);
    if !reads_element || !is_plain || source.reads_result(added) {
        return None;
    }
    // Each axis of the update is an index of the element, which therefore tells the point.
    let position = |var| {
        let is_axis = |(&index, &extent): (&Node, &usize)| {
            source[index] == Expr::Var(var) && extent == var.extent
        };
        write.indices.iter().zip(shape).position(is_axis)
    };
    let positions: Vec<usize> = update.vars().into_iter().map(position).collect::<Option<_>>()?;
    Some(Formula::define(shape, |graph, axes| {
        let point: Vec<Node> = positions.iter().map(|&position| axes[position]).collect();
        let mut import = Import::new(source, runnel_ein::Verbatim);
        import.bind_all(&update.vars(), &point);
        let mut is_written = graph.bool(true);
        for (&index, &axis) in write.indices.iter().zip(axes) {
            let index = import.node(graph, index);
            let is_equal = graph.compare(Comparison::Eq, axis, index);
            is_written = graph.and(is_written, is_equal);
        }
        let (added, old) =
            (import.node(graph, added), graph.operand(initial, source.ty(old), axes));
        let new = graph.add(added, old);
        vec![graph.select(is_written, new, old)]
    }))
}
