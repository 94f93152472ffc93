//! A function built in a graph, expanded as a back end would, and ready to evaluate.

use runnel_ein::{Evaluator, Expr, Graph, Node, Source};
use runnel_math::{Options, expand, is_native};
use runnel_tensor::{ElementType, Scalar, UnaryOp};

/// Every combination of the options.
pub const TARGETS: [Options; 4] = [
    Options { relaxed: true, native_scale: true },
    Options { relaxed: true, native_scale: false },
    Options { relaxed: false, native_scale: true },
    Options { relaxed: false, native_scale: false },
];

pub struct Formula {
    graph: Graph,
    results: Vec<Node>,
}

impl Formula {
    /// `build` is given two operands for each of two complex numbers, and may leave some unused.
    pub fn new(
        ty: ElementType,
        options: Options,
        build: impl Fn(&mut Graph, [Node; 4]) -> Vec<Node>,
    ) -> Self {
        let mut source = Graph::new();
        let operands = [0, 1, 2, 3].map(|operand| source.operand(operand, ty, &[]));
        let results = build(&mut source, operands);
        let expanded = rewrite(&source, &results, |graph, expr| {
            expand(graph, &expr, &options).unwrap_or_else(|| graph.build(expr))
        });
        rewrite(&expanded.graph, &expanded.results, |graph, expr| {
            assert!(is_native(graph, &expr, &options), "{expr:?} is left");
            match expr {
                // The evaluator's estimate is exact, so it is given the processor's worst error.
                Expr::Unary(UnaryOp::RsqrtEstimate, x) => {
                    let error = if options.native_scale { 1.0 / 16384.0 } else { 1.5 / 4096.0 };
                    let (estimate, factor) =
                        (graph.build(expr), graph.float(graph.ty(x), 1.0 + error));
                    graph.mul(estimate, factor)
                }
                _ => graph.build(expr),
            }
        })
    }

    /// The number of steps that always run.
    pub fn usual_steps(&self) -> usize {
        let usual = rewrite(&self.graph, &self.results, |graph, expr| match expr {
            Expr::Branch(_, _, usual) => usual,
            _ => graph.build(expr),
        });
        let is_step = |node: &Node| {
            !matches!(usual.graph[*node], Expr::Constant(_) | Expr::Load(_) | Expr::Bitcast(..))
        };
        usual.graph.reachable(usual.results).into_iter().filter(is_step).count()
    }

    pub fn call(&self, operands: &[Scalar]) -> Vec<Scalar> {
        let memory = |source, _: &[i64]| match source {
            Source::Operand(operand) => operands.get(operand).copied(),
            Source::Result(_) => None,
        };
        let mut evaluator = Evaluator::new(&self.graph);
        self.results.iter().map(|&result| evaluator.value(result, &memory)).collect()
    }
}

fn rewrite(source: &Graph, results: &[Node], step: impl Fn(&mut Graph, Expr) -> Node) -> Formula {
    let mut graph = Graph::new();
    let mut moved: Vec<Node> = Vec::new();
    for node in source.nodes() {
        moved.push(step(&mut graph, source[node].map_operands(|operand| moved[operand.index()])));
    }
    Formula { graph, results: results.iter().map(|result| moved[result.index()]).collect() }
}
