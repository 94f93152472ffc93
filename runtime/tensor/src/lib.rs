//! Element types, scalars with their reference arithmetic, and host tensors.

mod arithmetic;
mod bytes;
mod element;
mod float_format;
pub mod npy;
mod scalar;
mod stored;
mod tensor;

pub use arithmetic::{BinaryOp, Comparison, UnaryOp};
pub use bytes::{Bytes, ParseBytesError};
pub use element::{ElementKind, ElementType};
pub use float_format::{FloatFormat, NonFinite};
pub use scalar::Scalar;
pub use tensor::{Indices, MAX_RANK, SizeError, Tensor, TensorType};
