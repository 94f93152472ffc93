//! Splits a variable that a reshape divides, so that the accesses through it are affine again.

use runnel_ein::{Axis, Expr, Formula, Graph, Import, Node, Reduction, Role, Var, Verbatim};

/// A quotient or a remainder with fewer values is cheaper to compute than to loop over.
const LEAST_EXTENT: usize = 2;

/// A constant by which some node under `roots` divides `var`, and which divides its extent.
fn divisor(graph: &Graph, roots: &[Node], var: Var) -> Option<usize> {
    graph.reachable(roots.iter().copied()).into_iter().find_map(|node| match graph[node] {
        Expr::FloorDiv(index, divisor) | Expr::Modulo(index, divisor)
            if graph[index] == Expr::Var(var) =>
        {
            let divisor = divisor as usize;
            (var.extent.is_multiple_of(divisor)
                && divisor.min(var.extent / divisor) >= LEAST_EXTENT)
                .then_some(divisor)
        }
        _ => None,
    })
}

/// Splits the variables of the reductions whose order is free.
pub fn split_reductions(formula: &Formula) -> Formula {
    formula.rewrite(|graph: &mut Graph, _, mut expr: Expr| {
        while let Expr::Reduce(reduction) = &mut expr
            && reduction.reducer.join().is_some()
            && reduction.window.is_none()
            && split_one(graph, reduction).is_some()
        {}
        graph.build(expr)
    })
}

fn split_one(graph: &mut Graph, reduction: &mut Reduction) -> Option<()> {
    let mut vars = reduction.vars.iter().enumerate();
    let (at, var, inner) =
        vars.find_map(|(at, &var)| Some((at, var, divisor(graph, &reduction.inputs, var)?)))?;
    let mut taken = reduction.vars.clone();
    taken.extend(reduction.inputs.iter().flat_map(|&input| graph.free_vars(input)));
    let extents = [var.extent / inner, inner];
    let parts = extents.map(|extent| {
        taken.push(Var::reduced_avoiding(extent, &taken));
        taken[taken.len() - 1]
    });
    let indices = graph.vars(&parts);
    let position = graph.linearize(&indices, &extents);
    reduction.inputs = graph.substitute(&reduction.inputs, &[var], &[position]);
    reduction.vars.splice(at..=at, parts);
    Some(())
}

/// Splits the axes. The result is no longer a definition.
pub fn split_axes(formula: &Formula) -> Formula {
    let (source, roots) = (formula.graph(), formula.roots());
    let mut axes = formula
        .axes()
        .iter()
        .enumerate()
        .filter(|it| matches!(it.1.role, Role::Parallel | Role::Ordered));
    let Some((at, &axis, inner)) =
        axes.find_map(|(at, axis)| Some((at, axis, divisor(source, &roots, axis.var)?)))
    else {
        return formula.clone();
    };
    let (extents, serial) = ([axis.var.extent / inner, inner], formula.axes().len());
    let parts = [Var::axis(serial, extents[0]), Var::axis(serial + 1, extents[1])];
    let mut graph = Graph::new();
    let indices = graph.vars(&parts);
    let mut import = Import::new(source, Verbatim);
    import.bind(axis.var, graph.linearize(&indices, &extents));
    let writes = import.writes(&mut graph, formula.writes());
    let mut axes = formula.axes().to_vec();
    axes.splice(at..=at, parts.map(|var| Axis { var, ..axis }));
    split_axes(&Formula::new(&graph, &axes, &writes))
}
