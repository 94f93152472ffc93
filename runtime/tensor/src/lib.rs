//! Element types, scalars, host tensors and `.npy` files.

mod arithmetic;
mod bytes;
mod element;
mod float_format;
pub mod npy;
mod scalar;
mod stored;
mod tensor;

#[doc(hidden)]
pub use arithmetic::{BinaryOp, Comparison, UnaryOp};
pub use bytes::{Bytes, ParseBytesError};
#[doc(hidden)]
pub use element::ElementKind;
pub use element::ElementType;
#[doc(hidden)]
pub use float_format::{FloatFormat, NonFinite};
pub use num_complex::{Complex32, Complex64};
pub use scalar::Scalar;
pub use tensor::{Indices, MAX_RANK, SizeError, Tensor, TensorType};
