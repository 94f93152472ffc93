//! The back end of docs/back-ends.md.

use runnel::ir::{Function, Module, OpView};
use runnel::tensor::{ElementType, TensorType};
use runnel::{Backend, CallError, DeviceBuffer, DeviceFunction, StableHlo};

/// A device that adds and multiplies `i32`.
pub struct Adder;

/// A tensor on the device. Nothing outside this file can look into it.
struct Cells(Vec<i32>);

impl Backend for Adder {
    fn name(&self) -> &str {
        "adder"
    }

    fn description(&self) -> &str {
        "add and multiply in i32"
    }

    fn holds(&self, ty: &TensorType) -> bool {
        ty.element == ElementType::I32
    }

    fn supports(&self, op: OpView<'_>) -> bool {
        matches!(op.kind(), Some(StableHlo::Add | StableHlo::Multiply))
    }

    fn compile(&self, _: &Module, function: Function<'_>) -> Result<DeviceFunction, CallError> {
        let body = function.body().clone();
        Ok(Box::new(move |arguments| {
            let arguments = body.arguments.iter().copied().zip(arguments.iter().cloned());
            let mut values = std::collections::HashMap::<_, _>::from_iter(arguments);
            for op in body.without_terminator() {
                let apply =
                    if op.is(StableHlo::Add) { i32::wrapping_add } else { i32::wrapping_mul };
                let [x, y] = [0, 1].map(|at| values[&op.operands[at]].handle::<Cells>());
                let cells = x?.0.iter().zip(&y?.0).map(|(&x, &y)| apply(x, y)).collect();
                values.insert(op.results[0], DeviceBuffer::new(Cells(cells)));
            }
            Ok(body.returned().iter().map(|value| values[value].clone()).collect())
        }))
    }

    fn upload(&self, _: &TensorType, bytes: &[u8]) -> Result<DeviceBuffer, CallError> {
        let cells = bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word));
        Ok(DeviceBuffer::new(Cells(cells.collect())))
    }

    fn download(&self, buffer: &DeviceBuffer, bytes: &mut [u8]) -> Result<(), CallError> {
        let words = bytes.as_chunks_mut().0.iter_mut().zip(&buffer.handle::<Cells>()?.0);
        words.for_each(|(word, cell)| *word = cell.to_le_bytes());
        Ok(())
    }
}
