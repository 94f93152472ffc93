//! Runnel's IR: its data structures, MLIR's text form, the verifier, passes and the interpreter.
//!
//! This crate knows only modules and functions. Other ops come from dialects, which are declared
//! with [`dialect!`] and added to a [`Registry`].
//!
//! ```
//! use runnel_core::{Registry, parse};
//!
//! let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }";
//! let module = parse(&Registry::new(), "identity.mlir", text)?;
//! assert!(module.to_string().contains("return %arg0 : tensor<2xf32>"));
//! # Ok::<(), runnel_core::Diagnostic>(())
//! ```

mod builtin;
pub mod bytecode;
mod definition;
mod diagnostic;
mod dialect;
mod format;
mod interpreter;
mod ir;
pub mod limits;
mod location;
mod parser;
mod passes;
mod printer;
mod reference;
mod suggestion;
mod text;
mod verifier;

pub use builtin::{Builtin, Function};
pub use definition::{
    AttributeDefinition, AttributeKind, Directive, EvaluateFn, InferFn, OpDefinition, ParseFn,
    PrintFn, VerifyFn, op, optional, required,
};
pub use diagnostic::{Diagnostic, OpError, TextError};
pub use dialect::{Dialect, Registry};
pub use interpreter::{Datum, Evaluation, Interpreter};
pub use ir::attribute::{Attribute, Attributes, DialectAttribute, DialectBody};
pub use ir::custom::{CustomAttribute, Payload};
pub use ir::dense::DenseElements;
pub use ir::module::{Module, Value};
pub use ir::operation::{OpName, Operation};
pub use ir::region::{Region, ValueMap};
pub use ir::types::{DialectType, DynamicTensorType, FunctionType, Type};
pub use location::{FilePosition, Location, Origin};
pub use parser::{Argument, Parser, parse, parse_attribute, parse_type};
pub use passes::cse::{cse, eliminate_common_subexpressions};
pub use passes::dce::{dce, eliminate_dead_code};
pub use passes::manager::{Pass, PassManager};
pub use passes::rewrite::{Pattern, Rewriter, rewrite};
pub use printer::{PrintOptions, Printer, Separated};
pub use suggestion::did_you_mean;
pub use text::decode_text;
pub use verifier::{OpView, verify};
