//! The library routines that compiled programs call: FFT, sorting, matrix factorisations, and
//! [custom calls](CustomCall) from outside.
//!
//! A [`Routine`] is plain data, so that IR and executables can hold one. Every routine works on
//! dense row-major buffers, on one thread, and gives the same bits for the same input.
//!
//! ```
//! use runnel_library::Routine;
//! use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};
//!
//! let ty = TensorType::new(ElementType::U8, [4]);
//! let keys = Tensor::from_fn(ty, |i| Scalar::from_int(ElementType::U8, [5, 9, 2, 9][i]));
//! let routine: Routine = "top_k(k=2)".parse()?;
//! let positions = routine.evaluate(&[keys])?.remove(0);
//! assert_eq!(positions.elements().map(Scalar::to_int).collect::<Vec<_>>(), [1, 3]);
//! # Ok::<(), runnel_library::Error>(())
//! ```

mod buffer;
mod call;
mod cost;
mod custom;
mod error;
mod fft;
mod lapack;
mod matrix;
mod routine;
mod signature;
mod sort;
mod text;

pub use custom::{
    Call, CallError, CustomCall, CustomCalls, CustomRoutine, Declaration, Element, Input, Output,
    RegisteredCall, Signature, Slicing,
};
pub use error::Error;
pub use routine::{FftKind, Routine, Transpose};
