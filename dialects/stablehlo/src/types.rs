//! What the constraints of many ops say about types.

use std::fmt;

use runnel_core::{OpError, OpView, Separated, Type, ensure};
use runnel_tensor::{ElementKind, ElementType};

/// The types that an op's results must be compatible with.
pub type Inferred = Result<Vec<Type>, OpError>;
/// Whether an op meets its constraints.
pub type Verdict = Result<(), OpError>;
/// The size of a dimension, if it is known.
pub type Size = Option<usize>;

/// A set of kinds of element, with one bit for each [`ElementKind`].
pub type Kinds = u8;
const fn only(kind: ElementKind) -> Kinds {
    1 << kind as u8
}
pub const INTEGER: Kinds = only(ElementKind::Signed) | only(ElementKind::Unsigned);
pub const BITS: Kinds = INTEGER | only(ElementKind::Bool);
pub const FLOAT: Kinds = only(ElementKind::Float);
pub const INEXACT: Kinds = FLOAT | only(ElementKind::Complex);
pub const SIGNED_NUMBER: Kinds = INEXACT | only(ElementKind::Signed);
pub const NUMBER: Kinds = INEXACT | INTEGER;
pub const ANY: Kinds = NUMBER | BITS;

/// A tensor type whose rank is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranked {
    pub element: ElementType,
    pub shape: Vec<Size>,
}

impl Ranked {
    pub fn of(ty: &Type) -> Result<Self, OpError> {
        let parts = ty.element().zip(ty.dimensions());
        let (element, shape) = parts.ok_or_else(|| format!("needs a ranked tensor, not {ty}"))?;
        Ok(Self { element, shape })
    }

    pub fn all(types: &[Type]) -> Result<Vec<Self>, OpError> {
        types.iter().map(Self::of).collect()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The sizes of `dimensions`, which must be in range.
    pub fn sizes(&self, dimensions: &[usize]) -> Vec<Size> {
        dimensions.iter().map(|&dimension| self.shape[dimension]).collect()
    }

    /// One result with this element type and `shape`.
    pub fn reshaped(&self, shape: Vec<Size>) -> Inferred {
        Ok(vec![Type::ranked(self.element, shape)])
    }

    /// One result with this shape and `element`.
    pub fn converted(&self, element: ElementType) -> Inferred {
        Ok(vec![Type::ranked(element, self.shape.clone())])
    }

    /// This type, if its elements are of one of `kinds`.
    pub fn holding(self, kinds: Kinds) -> Result<Self, OpError> {
        let names = ["boolean", "signed integer", "unsigned integer", "float", "complex"];
        let allowed = (0..names.len()).filter(|bit| kinds >> bit & 1 == 1).map(|bit| names[bit]);
        ensure!(
            kinds & only(self.element.kind()) != 0,
            "needs elements that are {}, not {}",
            allowed.collect::<Vec<_>>().join(" or "),
            self.element
        );
        Ok(self)
    }
}

impl fmt::Display for Ranked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Type::ranked(self.element, self.shape.clone()).fmt(f)
    }
}

/// The types of the first `N` operands.
pub fn operands<const N: usize>(op: OpView<'_>) -> Result<[Ranked; N], OpError> {
    let types = (0..N).map(|index| Ranked::of(op.operand_type(index)));
    types.collect::<Result<Vec<_>, _>>()?.try_into().map_err(|_| "has too few operands".into())
}

/// The declared type of the first result.
pub fn result(op: OpView<'_>) -> Result<Ranked, OpError> {
    Ranked::of(op.result_type(0))
}

/// Whether two sizes can be equal.
pub fn agree(a: Size, b: Size) -> bool {
    a.is_none() || b.is_none() || a == b
}

pub fn shapes_agree(these: &[Size], those: &[Size]) -> bool {
    these.len() == those.len() && these.iter().zip(those).all(|(&a, &b)| agree(a, b))
}

/// All that is known of the one shape that `types` must have, by the constraint `label`.
pub fn common_shape(types: &[Ranked], label: &str) -> Result<Vec<Size>, OpError> {
    let mut shape = types.first().ok_or("needs at least one input")?.shape.clone();
    for ty in types {
        ensure!(
            shapes_agree(&shape, &ty.shape),
            "needs one shape for {} ({label})",
            Separated(types)
        );
        shape.iter_mut().zip(&ty.shape).for_each(|(size, other)| *size = size.or(*other));
    }
    Ok(shape)
}

pub fn same_elements(types: &[Ranked], label: &str) -> Verdict {
    let same = types.iter().all(|ty| ty.element == types[0].element);
    ensure!(same, "needs one element type for {} ({label})", Separated(types));
    Ok(())
}

/// Checks that `dimensions`, which the message calls `name`, are distinct and below `rank`.
pub fn distinct_dimensions(dimensions: &[usize], rank: usize, name: &str, label: &str) -> Verdict {
    let mut seen = vec![false; rank];
    for &dimension in dimensions {
        let signed = dimension as i64;
        ensure!(dimension < rank, "has {signed} in {name}, outside [0, {rank}) ({label})");
        ensure!(!seen[dimension], "repeats {dimension} in {name} ({label})");
        seen[dimension] = true;
    }
    Ok(())
}

/// The attribute `name`, which must be a dimension below `rank`.
pub fn dimension(op: OpView<'_>, name: &str, rank: usize, label: &str) -> Result<usize, OpError> {
    let dimension = op.integer(name).unwrap_or_default() as usize;
    distinct_dimensions(&[dimension], rank, name, label).map(|()| dimension)
}

/// The attribute `name`, which must have one item for each of `rank` dimensions.
pub fn per_dimension(
    op: OpView<'_>,
    name: &str,
    rank: usize,
    label: &str,
) -> Result<Vec<i64>, OpError> {
    let values = op.integers(name);
    ensure!(values.len() == rank, "has {} items in {name}, not {rank} ({label})", values.len());
    Ok(values)
}

/// A size that has been computed from attributes.
pub fn checked_size(size: i128, label: &str) -> Result<usize, OpError> {
    ensure!((0..=i64::MAX.into()).contains(&size), "gives a dimension of size {size} ({label})");
    Ok(size as usize)
}

/// Checks that a region takes and returns types that are compatible with these.
pub fn region_signature(
    op: OpView<'_>,
    region: usize,
    (inputs, results): (&[Type], &[Type]),
    name: &str,
) -> Verdict {
    let (arguments, returned) = (op.argument_types(region), op.returned_types(region));
    ensure!(
        Type::all_compatible(&arguments, inputs) && Type::all_compatible(&returned, results),
        "needs the type ({}) -> ({}) for {name}, not ({}) -> ({})",
        Separated(inputs),
        Separated(results),
        Separated(&arguments),
        Separated(&returned)
    );
    Ok(())
}

pub fn scalar(element: ElementType) -> Type {
    Type::tensor(element, [])
}
