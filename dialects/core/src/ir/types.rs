//! The types of values.

use std::fmt;
use std::sync::Arc;

use runnel_tensor::{ElementType, TensorType};

use crate::{Attribute, Separated};

/// The type of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// `tensor<4x3xf32>`. Elements of type `index` are read as `i64`.
    Tensor(TensorType),
    /// `tensor<?x3xf32>`, `tensor<*xf32>`, or a tensor with an encoding.
    #[doc(hidden)]
    Dynamic(Arc<DynamicTensorType>),
    /// `memref<4x3xf32>`, a mutable buffer.
    #[doc(hidden)]
    MemRef(TensorType),
    /// `f32`.
    Scalar(ElementType),
    /// `index`.
    Index,
    /// `!stablehlo.token`, which orders side effects and holds no data.
    Token,
    /// `tuple<...>`.
    Tuple(Vec<Type>),
    /// `(inputs) -> results`.
    Function(Arc<FunctionType>),
    /// `!dialect.name<types>`.
    #[doc(hidden)]
    Dialect(Arc<DialectType>),
    /// Any other type, as it was written.
    #[doc(hidden)]
    Opaque(Arc<str>),
}

/// A tensor type whose shape is not fully known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DynamicTensorType {
    /// The type of each element.
    pub element: ElementType,
    /// The sizes that are known, or `None` if not even the rank is.
    pub shape: Option<Vec<Option<usize>>>,
    /// What follows the element type, such as bounds on the sizes.
    pub encoding: Option<Attribute>,
}

/// The signature of a function or an op.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionType {
    /// The types of the arguments.
    pub inputs: Vec<Type>,
    /// The types of the results.
    pub results: Vec<Type>,
}

/// A dialect's type whose parameters are types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DialectType {
    /// The name, without the `!`.
    pub name: String,
    /// The types between the angle brackets.
    pub parameters: Vec<Type>,
}

impl Type {
    pub(crate) const TOKEN_NAME: &str = "stablehlo.token";

    /// A tensor type with a static shape.
    pub fn tensor(element: ElementType, shape: impl Into<Vec<usize>>) -> Self {
        Self::Tensor(TensorType::new(element, shape))
    }

    /// A ranked tensor type, which is static if every size is known.
    pub fn ranked(element: ElementType, shape: Vec<Option<usize>>) -> Self {
        match shape.iter().copied().collect::<Option<Vec<_>>>() {
            Some(shape) => Self::tensor(element, shape),
            None => {
                let ty = DynamicTensorType { element, shape: Some(shape), encoding: None };
                Self::Dynamic(Arc::new(ty))
            }
        }
    }

    /// The type of a tensor with a static shape.
    pub fn as_tensor(&self) -> Option<&TensorType> {
        if let Self::Tensor(ty) = self { Some(ty) } else { None }
    }

    /// The type of a buffer's contents.
    #[doc(hidden)]
    pub fn as_memref(&self) -> Option<&TensorType> {
        if let Self::MemRef(ty) = self { Some(ty) } else { None }
    }

    /// The element type of a tensor, static or not.
    pub fn element(&self) -> Option<ElementType> {
        match self {
            Self::Tensor(ty) => Some(ty.element),
            Self::Dynamic(ty) => Some(ty.element),
            _ => None,
        }
    }

    /// The sizes of a ranked tensor, static or not.
    pub fn dimensions(&self) -> Option<Vec<Option<usize>>> {
        match self {
            Self::Tensor(ty) => Some(ty.shape.iter().copied().map(Some).collect()),
            Self::Dynamic(ty) => ty.shape.clone(),
            _ => None,
        }
    }

    /// Whether no tensor in this type has a dynamic shape.
    pub fn is_static(&self) -> bool {
        match self {
            Self::Dynamic(_) => false,
            Self::Tuple(types) => types.iter().all(Self::is_static),
            _ => true,
        }
    }

    /// Whether one value could have both types, once its dynamic sizes are known.
    pub fn is_compatible_with(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self == other => true,
            (Self::Tuple(these), Self::Tuple(those)) => Self::all_compatible(these, those),
            _ if self.element().is_none() || self.element() != other.element() => false,
            _ => self.dimensions().zip(other.dimensions()).is_none_or(|(these, those)| {
                let agree = |(a, b): (&Option<_>, &Option<_>)| a.is_none() || b.is_none() || a == b;
                these.len() == those.len() && these.iter().zip(&those).all(agree)
            }),
        }
    }

    /// Whether the lists are as long as each other, and compatible pair by pair.
    pub fn all_compatible(these: &[Self], those: &[Self]) -> bool {
        these.len() == those.len() && these.iter().zip(those).all(|(a, b)| a.is_compatible_with(b))
    }
}

impl From<TensorType> for Type {
    fn from(ty: TensorType) -> Self {
        Self::Tensor(ty)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(ty) => ty.fmt(f),
            Self::Dynamic(ty) => ty.fmt(f),
            Self::MemRef(ty) => {
                f.write_str("memref<")?;
                ty.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
                write!(f, "{}>", ty.element)
            }
            Self::Scalar(element) => element.fmt(f),
            Self::Index => f.write_str("index"),
            Self::Token => write!(f, "!{}", Self::TOKEN_NAME),
            Self::Tuple(types) => write!(f, "tuple<{}>", Separated(types)),
            Self::Function(ty) => ty.fmt(f),
            Self::Dialect(ty) if ty.parameters.is_empty() => write!(f, "!{}", ty.name),
            Self::Dialect(ty) => write!(f, "!{}<{}>", ty.name, Separated(&ty.parameters)),
            Self::Opaque(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for DynamicTensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.shape.is_some() { "tensor<" } else { "tensor<*x" })?;
        for size in self.shape.iter().flatten() {
            match size {
                Some(size) => write!(f, "{size}x")?,
                None => f.write_str("?x")?,
            }
        }
        match &self.encoding {
            Some(encoding) => write!(f, "{}, {encoding}>", self.element),
            None => write!(f, "{}>", self.element),
        }
    }
}

impl fmt::Display for FunctionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) -> ", Separated(&self.inputs))?;
        match self.results.as_slice() {
            [result] if !matches!(result, Type::Function(_)) => result.fmt(f),
            results => write!(f, "({})", Separated(results)),
        }
    }
}
