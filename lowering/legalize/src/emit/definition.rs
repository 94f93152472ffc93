//! What defines a tensor, and whether its readers should read through it.

use std::rc::Rc;

use runnel_ein::{Expr, Formula, Graph, Load, Node, Source};
use runnel_tensor::{BinaryOp, UnaryOp};

use super::{Emitter, Value};

/// The largest expression that is copied into its readers. This bounds how far a chain of views
/// can grow a formula, and keeps the work linear in the size of the program.
const MOST_INLINED_NODES: usize = 96;

/// When a reader takes a tensor's formula in place of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Inlining {
    /// Always: it is a cheap function of its indices.
    Generated,
    /// Always: it is one load, at indices that read no memory.
    View,
    /// If the reader's indices decide which of its pieces is meant.
    Pieces,
    Never,
}

/// One result of an `ein.define`.
#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub formula: Rc<Formula>,
    pub operands: Rc<[Value]>,
    pub result: usize,
    pub inlining: Inlining,
}

impl Definition {
    pub fn new(formula: Rc<Formula>, operands: Rc<[Value]>, result: usize) -> Self {
        let inlining = classify(formula.graph(), formula.writes()[result].value);
        Self { formula, operands, result, inlining }
    }

    pub fn value(&self) -> Node {
        self.formula.writes()[self.result].value
    }

    /// The tensor that a load in this formula reads.
    pub fn operand(&self, load: &Load) -> Value {
        let (Source::Operand(number) | Source::Result(number)) = load.source;
        self.operands[number]
    }

    /// The tensor that this is a plain copy of, if it is one.
    pub fn copied(&self, emitter: &Emitter) -> Option<Value> {
        let Expr::Load(load) = &self.formula.graph()[self.value()] else { return None };
        let operand = self.operand(load);
        let in_place = load.indices == self.formula.writes()[self.result].indices;
        (in_place && emitter.shape(operand) == self.formula.shape()).then_some(operand)
    }
}

fn classify(graph: &Graph, value: Node) -> Inlining {
    let nodes = graph.reachable([value]);
    if nodes.len() > MOST_INLINED_NODES || nodes.iter().any(|&node| is_costly(graph, node)) {
        return Inlining::Never;
    }
    let only_moves = |&node: &Node| match &graph[node] {
        Expr::Load(load) => load.indices.iter().all(|&index| !graph.reads_memory(index)),
        &Expr::Select(condition, ..) => !graph.reads_memory(condition),
        _ => !graph.reads_memory(node),
    };
    match graph[value] {
        _ if !graph.reads_memory(value) => Inlining::Generated,
        _ if !nodes.iter().all(only_moves) => Inlining::Never,
        Expr::Load(_) => Inlining::View,
        _ => Inlining::Pieces,
    }
}

/// Whether computing a node for each read could cost much more than loading it.
fn is_costly(graph: &Graph, node: Node) -> bool {
    use UnaryOp::{Abs, Ceil, Floor, Neg, Not, RoundEven, Sign};
    let varies = !graph.free_vars(node).is_empty();
    match graph[node] {
        Expr::Reduce(_) => true,
        Expr::Unary(Abs | Ceil | Floor | Neg | Not | RoundEven | Sign, _) => false,
        Expr::Unary(..) | Expr::Binary(BinaryOp::Pow | BinaryOp::Atan2, ..) => varies,
        Expr::Binary(BinaryOp::Div | BinaryOp::Rem, ..) => varies,
        _ => false,
    }
}
