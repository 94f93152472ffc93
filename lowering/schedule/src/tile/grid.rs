//! Changes to a kernel's grid of axes.

use runnel_ein::{Axis, Expr, Formula, Graph, Import, Node, Role, Source, Var, Verbatim};
use runnel_tensor::Indices;

use crate::cost::{SHORT_AXIS, long_reductions, reduced_vars};

/// The most points of an axis on which no reduction depends that are written out.
const MOST_SHARED_POINTS: usize = 32;

/// The most nodes that writing out axes may make.
const MOST_NODES: usize = 1500;

/// The shapes of a kernel's tensors.
pub struct Shapes {
    pub operands: Vec<Vec<usize>>,
    pub results: Vec<Vec<usize>>,
}

impl Shapes {
    pub fn of(&self, source: Source) -> &[usize] {
        match source {
            Source::Operand(operand) => &self.operands[operand],
            Source::Result(result) => &self.results[result],
        }
    }

    /// The position in its tensor of each load of `formula`, and then of each write, as nodes of
    /// `graph`, which is a copy of the formula's.
    pub fn addresses(&self, formula: &Formula, graph: &mut Graph) -> Vec<Node> {
        let loads = formula.loads().map(|(_, load)| (load.source, &load.indices));
        let writes =
            formula.writes().iter().map(|write| (Source::Result(write.result), &write.indices));
        loads
            .chain(writes)
            .map(|(source, indices)| graph.linearize(indices, self.of(source)))
            .collect()
    }
}

/// Writes out the short axes along which a kernel's loops share work, so that one pass through a
/// loop serves them all. Axes with one value go too.
pub fn unroll_short_axes(formula: &Formula) -> Formula {
    let source = formula.graph();
    let loops: Vec<Node> = long_reductions(formula).map(|(node, _)| node).collect();
    let mut unrolled: Vec<Var> = Vec::new();
    let (mut copies, mut shared) = (1, 1);
    for (at, axis) in
        formula.axes().iter().enumerate().rev().filter(|it| it.1.role == Role::Parallel)
    {
        let var = axis.var;
        let shares_load = formula.loads().any(|(load, _)| {
            !reduced_vars(source, load).is_empty() && !source.depends_on(load, var)
        });
        let (count, most) = match loops.iter().any(|&node| source.depends_on(node, var)) {
            _ if var.extent == 1 => (&mut copies, usize::MAX),
            _ if loops.is_empty() || var.extent == 0 => continue,
            true if shares_load || at + 1 == formula.axes().len() => (&mut copies, SHORT_AXIS),
            true => continue,
            false => (&mut shared, MOST_SHARED_POINTS),
        };
        let varying = source.nodes().filter(|&node| source.depends_on(node, var)).count();
        let points = var.extent.saturating_mul(*count);
        if points <= most
            && (var.extent == 1 || points * varying <= MOST_NODES.max(most * most * 8))
        {
            *count = points;
            unrolled.push(var);
        }
    }
    let mut graph = Graph::new();
    let mut import = Import::new(source, Verbatim);
    let mut writes = Vec::new();
    for point in Indices::new(&unrolled.iter().map(|var| var.extent).collect::<Vec<_>>()) {
        let point: Vec<Node> = point.iter().map(|&at| graph.index(at as i64)).collect();
        import.bind_all(&unrolled, &point);
        writes.extend(import.writes(&mut graph, formula.writes()));
    }
    let mut axes = formula.axes().to_vec();
    axes.retain(|axis| !unrolled.contains(&axis.var));
    // A loop that does not depend on an axis runs outside it.
    axes.sort_by_key(|axis| {
        !loops.iter().any(|&node| source.depends_on(node, axis.var)) || axis.role != Role::Parallel
    });
    Formula::new(&graph, &axes, &writes)
}

/// Makes one axis of neighbours that every access runs through as one.
pub fn merge_axes(formula: &Formula, shapes: &Shapes) -> Formula {
    let mut graph = formula.graph().clone();
    let addresses = shapes.addresses(formula, &mut graph);
    let as_values = used_as_values(formula);
    let continues = |outer: &Axis, inner: &Axis| {
        let is_plain = |axis: &Axis| axis.role == Role::Parallel && !as_values.contains(&axis.var);
        let in_step = |&address: &Node| {
            let strides = graph.stride(address, outer.var).zip(graph.stride(address, inner.var));
            strides.is_some_and(|(long, short)| long == short.wrapping_mul(inner.var.extent as i64))
        };
        is_plain(outer) && is_plain(inner) && addresses.iter().all(in_step)
    };
    let runs: Vec<&[Axis]> = formula.axes().chunk_by(continues).collect();
    if runs.len() == formula.axes().len() {
        return formula.clone();
    }
    let mut merged = Graph::new();
    let mut import = Import::new(formula.graph(), Verbatim);
    let mut axes = Vec::new();
    for run in runs {
        let (vars, extents): (Vec<Var>, Vec<usize>) =
            run.iter().map(|it| (it.var, it.var.extent)).unzip();
        let var = Var::axis(axes.len(), extents.iter().product());
        let position = merged.var(var);
        import.bind_all(&vars, &merged.delinearize(position, &extents));
        axes.push(Axis { var, role: run[0].role });
    }
    let writes = import.writes(&mut merged, formula.writes());
    Formula::new(&merged, &axes, &writes)
}

/// The variables that are used other than to address memory.
fn used_as_values(formula: &Formula) -> Vec<Var> {
    let graph = formula.graph();
    let mut seen = vec![false; graph.nodes().len()];
    let mut pending: Vec<Node> =
        formula.writes().iter().flat_map(|it| it.guard).chain(formula.values()).collect();
    let mut vars = Vec::new();
    while let Some(node) = pending.pop() {
        match &graph[node] {
            _ if std::mem::replace(&mut seen[node.index()], true) => {}
            Expr::Var(var) => vars.push(*var),
            Expr::Load(_) => {}
            other => pending.extend(other.operands()),
        }
    }
    vars
}
