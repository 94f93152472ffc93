//! Turns a kernel's formula into what the emitter knows: no unrolled axes, every loop a fold, and
//! every function a polynomial.

use runnel_ein::{
    Axis, Expr, FloatMode, Formula, Graph, Import, Node, Role, Var, VarClass, Work, Write,
};
use runnel_tensor::Indices;

use crate::{Options, reducers, top};

/// A formula that is ready to emit.
pub struct Kernel {
    pub graph: Graph,
    /// The axes that are loops: the parallel ones, and then the ordered ones.
    pub axes: Vec<Axis>,
    /// The variable on the lanes, whose extent is 1 if there are no vectors.
    pub lane: Var,
    pub writes: Vec<Write>,
    /// An estimate of all its arithmetic.
    pub operations: f64,
    /// Whether the loops are the dimensions of the results, and cover them.
    pub is_definition: bool,
}

/// Prepares a kernel whose results have the shapes `results`.
pub fn prepare<'a>(
    formula: &Formula,
    mut results: impl Iterator<Item = &'a [usize]>,
    options: &Options,
) -> Kernel {
    let with_role = |role| formula.axes().iter().filter(move |axis| axis.role == role).copied();
    let relaxed = options.float != FloatMode::Strict;

    let mut unrolled = Graph::new();
    let mut lane = Var::lane(1);
    let mut import = Import::new(formula.graph(), |graph: &mut Graph, _, expr| {
        if let Expr::Reduce(reduction) = &expr
            && reduction.vars[0].class == VarClass::Lane
        {
            lane = reduction.vars[0];
        }
        graph.build(expr)
    });
    let lanes = with_role(Role::Lanes).next().map(|axis| (axis.var, Var::lane(axis.var.extent)));
    if let Some((axis, lane)) = lanes {
        import.bind(axis, unrolled.var(lane));
    }
    let tile: Vec<Var> = with_role(Role::Unrolled).map(|axis| axis.var).collect();
    let mut writes = Vec::new();
    for point in Indices::new(&tile.iter().map(|var| var.extent).collect::<Vec<_>>()) {
        let point: Vec<Node> = point.iter().map(|&at| unrolled.index(at as i64)).collect();
        import.bind_all(&tile, &point);
        writes.extend(import.writes(&mut unrolled, formula.writes()));
    }
    let lane = lanes.map_or(lane, |lanes| lanes.1);

    let (folded, writes) = rewrite(&unrolled, &writes, |graph, expr| match expr {
        Expr::Reduce(reduction) if reduction.vars != [lane] => {
            let fold = reducers::as_fold(graph, *reduction, relaxed);
            graph.build(Expr::Reduce(Box::new(fold)))
        }
        Expr::Part(whole, part) if let Some(parts) = top::parts(graph, whole, lane) => parts[part],
        Expr::Part(whole, _) if let Some(total) = reducers::across_narrow_lanes(graph, whole) => {
            total
        }
        other => graph.build(other),
    });
    let math = runnel_math::Options { relaxed, native_scale: options.processor.has_avx512() };
    let (graph, writes) = rewrite(&folded, &writes, |graph, expr| {
        runnel_math::expand(graph, &expr, &math).unwrap_or_else(|| graph.build(expr))
    });

    let shape = formula.shape();
    Kernel {
        graph,
        axes: with_role(Role::Parallel).chain(with_role(Role::Ordered)).collect(),
        lane,
        writes,
        operations: Work::of(formula).operations,
        is_definition: formula.is_definition() && results.all(|result| result == shape),
    }
}

fn rewrite(
    source: &Graph,
    writes: &[Write],
    mut rule: impl FnMut(&mut Graph, Expr) -> Node,
) -> (Graph, Vec<Write>) {
    let mut graph = Graph::new();
    let mut import = Import::new(source, |graph: &mut Graph, _, expr| rule(graph, expr));
    let writes = import.writes(&mut graph, writes);
    (graph, writes)
}
