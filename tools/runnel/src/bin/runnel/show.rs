//! Tensors as text for people.

use runnel::tensor::{ElementType, Scalar, TensorType};

/// A tensor with more elements than this is abridged.
const LONGEST: usize = 200;

/// How many items are kept at each end of a dimension that is abridged.
const EDGE: usize = 3;

/// The most elements shown, which a high rank would otherwise defeat.
const BUDGET: usize = 2000;

/// Nested brackets, one row to a line.
pub fn tensor(ty: &TensorType, data: &[u8]) -> String {
    if ty.element_count() == 0 {
        return "[]".into();
    }
    let abridged = ty.element_count() > LONGEST;
    Printer { element: ty.element, abridged, budget: BUDGET }.block(&ty.shape, data, 1)
}

struct Printer {
    element: ElementType,
    abridged: bool,
    budget: usize,
}

impl Printer {
    fn block(&mut self, shape: &[usize], data: &[u8], indent: usize) -> String {
        let Some((&count, inner)) = shape.split_first() else {
            self.budget -= 1;
            return Scalar::from_le_bytes(self.element, data).to_string();
        };
        let (size, mut index, mut items) = (data.len() / count, 0, Vec::new());
        while index < count {
            if self.budget == 0 || (self.abridged && index == EDGE && count > 2 * EDGE) {
                items.push("...".into());
                index = if self.budget == 0 { count } else { count - EDGE };
            } else {
                items.push(self.block(inner, &data[index * size..][..size], indent + 1));
                index += 1;
            }
        }
        let separator = if inner.is_empty() { ", ".into() } else { format!(",\n{:indent$}", "") };
        format!("[{}]", items.join(&separator))
    }
}
