//! The nodes of the e-graph. A class is a whole tensor, with positional axes of two or more
//! elements each.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;

use egg::{Id, Language};
use runnel_ein::{Expr, Graph, Node, Source, Var};
use runnel_tensor::ElementType;
use smallvec::SmallVec;

use super::Origin;
use crate::term::Operator;

/// What a node computes. Its expressions are functions of the node's axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The tensor of the program with this number, about which nothing is known.
    Input(usize, ElementType),
    /// An expression that is inlined wherever it is used.
    Known(Node),
    /// The one child at these indices. No other node indexes by anything but distinct variables.
    View(Vec<Node>),
    /// An operator, and for each axis of each child the number of the variable that indexes it.
    Compute(Operator, Vec<SmallVec<[u16; 4]>>),
}

/// A node without its children.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Form {
    pub kind: Kind,
    /// The extents of the axes, which are the first variables.
    pub shape: Vec<usize>,
    /// The extents of the reduced variables, which follow the axes.
    pub reduced: Vec<usize>,
}

impl Form {
    pub fn axes(&self) -> Vec<Var> {
        Var::axes(&self.shape)
    }

    /// The number of elements.
    pub fn size(&self) -> f64 {
        self.shape.iter().map(|&extent| extent as f64).product()
    }

    /// The number of terms that make one element.
    pub fn terms(&self) -> f64 {
        self.reduced.iter().map(|&extent| extent as f64).product()
    }

    pub fn operator(&self) -> Option<Operator> {
        if let Kind::Compute(operator, _) = self.kind { Some(operator) } else { None }
    }

    /// The tensors of the program that the node's own expressions read.
    pub fn tensors_read(&self, graph: &Graph) -> Vec<usize> {
        let nodes = match &self.kind {
            Kind::Known(node) => std::slice::from_ref(node),
            Kind::View(indices) => indices,
            Kind::Input(..) | Kind::Compute(..) => &[],
        };
        let readers = nodes.iter().copied().filter(|&node| graph.reads_memory(node));
        let loads = graph.reachable(readers).into_iter().filter_map(|node| match &graph[node] {
            Expr::Load(load) => Some(load.source),
            _ => None,
        });
        loads.map(|(Source::Operand(tensor) | Source::Result(tensor))| tensor).collect()
    }
}

/// One way to compute a tensor from others. Its origin is no part of its identity.
#[derive(Clone, Debug)]
pub struct ENode {
    pub form: Rc<Form>,
    pub children: SmallVec<[Id; 3]>,
    pub origin: Origin,
}

impl ENode {
    fn identity(&self) -> (&Form, &[Id]) {
        (&self.form, &self.children)
    }
}

impl PartialEq for ENode {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ENode {}

impl Hash for ENode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl PartialOrd for ENode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ENode {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Language for ENode {
    type Discriminant = Discriminant<Kind>;

    fn discriminant(&self) -> Self::Discriminant {
        discriminant(&self.form.kind)
    }

    fn matches(&self, other: &Self) -> bool {
        self.form == other.form
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}
