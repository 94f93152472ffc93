//! The syntax that a format cannot declare.

mod attributes;
mod manual;
mod regions;
mod types;

pub use attributes::{
    BITS, DOT_ALGORITHM, DOT_DIMENSIONS, LAYOUTS, MESH, RANGES, SHARDING, WINDOW, parse_constant,
    print_constant,
};
pub use manual::{parse_manual, print_manual};
pub use regions::{parse_reduce, parse_while, print_reduce, print_while};
pub use types::{COMPLEX_TYPE, NOTHING, SELECT_TYPE, SHARED_TYPE};
