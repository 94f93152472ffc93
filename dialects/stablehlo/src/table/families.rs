//! What the rows of similar ops share.

use runnel_core::AttributeKind::{self, Any, ArrayOf, Bool, Dense, Enum, Integer, Integers};
use runnel_core::{AttributeDefinition, OpDefinition, op, optional, required};

const fn enumeration(name: &'static str, cases: &'static [&'static str]) -> AttributeKind {
    Enum("stablehlo", name, cases)
}

pub const DIRECTION: AttributeKind =
    enumeration("comparison_direction", &["EQ", "NE", "GE", "GT", "LE", "LT"]);
pub const COMPARE_TYPE: AttributeKind =
    enumeration("comparison_type", &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]);
pub const FFT_TYPE: AttributeKind = enumeration("fft_type", &["FFT", "IFFT", "RFFT", "IRFFT"]);
pub const TRANSPOSE: AttributeKind =
    enumeration("transpose", &["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]);
pub const ALGORITHM: AttributeKind =
    enumeration("rng_algorithm", &["DEFAULT", "THREE_FRY", "PHILOX"]);
pub const DISTRIBUTION: AttributeKind = enumeration("rng_distribution", &["UNIFORM", "NORMAL"]);
pub const PRECISION_CASE: AttributeKind = enumeration("precision", &["DEFAULT", "HIGH", "HIGHEST"]);

pub const PRECISION: AttributeDefinition = optional("precision_config", ArrayOf(&PRECISION_CASE));
pub const GROUPS: AttributeDefinition = required("replica_groups", Any);
pub const CHANNEL: AttributeDefinition = optional("channel_handle", Any);
pub const GLOBAL_IDS: AttributeDefinition = optional("use_global_device_ids", Any);
pub const DYNAMIC_ROOT: AttributeDefinition = optional("has_dynamic_root", Any);

pub const CONVOLUTION: &[AttributeDefinition] = &[
    required("dimension_numbers", AttributeKind::Custom("stablehlo.conv")),
    required("feature_group_count", Integer),
    required("batch_group_count", Integer),
    optional("window_strides", Integers),
    optional("padding", Dense),
    optional("lhs_dilation", Integers),
    optional("rhs_dilation", Integers),
    optional("window_reversal", Integers),
    PRECISION,
];

pub const WINDOW: &[AttributeDefinition] = &[
    optional("window_dimensions", Integers),
    optional("window_strides", Integers),
    optional("base_dilations", Integers),
    optional("window_dilations", Integers),
    optional("padding", Dense),
];

pub const BATCH_NORM: &[AttributeDefinition] =
    &[required("epsilon", AttributeKind::Float), required("feature_index", Integer)];

pub const TRANSFER: &[AttributeDefinition] = &[
    required("channel_handle", Any),
    optional("is_host_transfer", Bool),
    optional("source_target_pairs", Dense),
];

/// A pure op that is written with its signature.
pub const fn plain(name: &'static str, operands: &'static str) -> OpDefinition {
    op(name).operands(operands).pure().format("$operands attr-dict : <signature>")
}

/// A pure op that has only the generic syntax.
pub const fn generic(name: &'static str, operands: &'static str) -> OpDefinition {
    op(name).operands(operands).pure()
}

pub const fn unary(name: &'static str) -> OpDefinition {
    plain(name, "operand").format("$operands attr-dict : <same-type>")
}

pub const fn binary(name: &'static str) -> OpDefinition {
    unary(name).operands("lhs rhs")
}

/// An op that talks to other processes, so it is never merged or removed.
pub const fn collective(name: &'static str) -> OpDefinition {
    op(name).operands("operands*").variadic_results()
}

pub const fn chlo_unary(name: &'static str) -> OpDefinition {
    plain(name, "operand").format("$operands attr-dict <operand-types> -> <result-types>")
}

pub const fn chlo_binary(name: &'static str) -> OpDefinition {
    chlo_unary(name).operands("lhs rhs")
}
