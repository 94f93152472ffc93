//! PJRT's numbers for element types.

use runnel::tensor::ElementType::{self, *};
use runnel::tensor::TensorType;

use crate::error::{Error, Result};

const TOKEN: u32 = 23;

const NUMBERS: [(u32, ElementType); 28] = [
    (1, Bool),
    (2, I8),
    (3, I16),
    (4, I32),
    (5, I64),
    (6, U8),
    (7, U16),
    (8, U32),
    (9, U64),
    (10, F16),
    (11, F32),
    (12, F64),
    (13, BF16),
    (14, C64),
    (15, C128),
    (16, F8E5M2),
    (17, F8E4M3FN),
    (18, F8E4M3B11FNUZ),
    (19, F8E5M2FNUZ),
    (20, F8E4M3FNUZ),
    (21, I4),
    (22, U4),
    (24, I2),
    (25, U2),
    (26, F8E4M3),
    (27, F8E3M4),
    (28, F8E8M0FNU),
    (29, F4E2M1FN),
];

/// The type of a buffer, as PJRT is told it.
#[derive(Clone, Debug)]
pub struct Shape {
    pub element: u32,
    pub dimensions: Vec<i64>,
}

impl Shape {
    pub fn of(ty: &TensorType) -> Result<Self> {
        let found = NUMBERS.iter().find(|(_, element)| *element == ty.element);
        let missing = || Error::unimplemented(format!("PJRT has no buffers of {}", ty.element));
        let dimensions = ty.shape.iter().map(|&size| size as i64).collect();
        Ok(Self { element: found.ok_or_else(missing)?.0, dimensions })
    }

    pub fn token() -> Self {
        Self { element: TOKEN, dimensions: Vec::new() }
    }

    pub fn is_token(&self) -> bool {
        self.element == TOKEN
    }

    /// The type of the tensor that holds it. A token holds nothing.
    pub fn tensor_type(&self) -> Result<TensorType> {
        if self.is_token() {
            return Ok(TensorType::new(Bool, [0]));
        }
        let found = NUMBERS.iter().find(|(number, _)| *number == self.element);
        let unknown = format!("Runnel has no arrays of PJRT's element type {}", self.element);
        let sizes = self.dimensions.iter().map(|&size| usize::try_from(size));
        let shape: Result<Vec<_>, _> = sizes.collect();
        Ok(TensorType::new(
            found.ok_or_else(|| Error::unimplemented(unknown))?.1,
            shape.map_err(|_| Error::invalid("an array has a negative size"))?,
        ))
    }
}

/// Clears the bits that carry no value, which NumPy leaves to chance and kernels rely on.
pub fn normalise(element: ElementType, bytes: &mut [u8]) {
    match element.bits() {
        1 => bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
        bits @ 2..8 => bytes.iter_mut().for_each(|byte| *byte &= (1 << bits) - 1),
        _ => {}
    }
}
