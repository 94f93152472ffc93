//! Ops whose shapes are operands. Each is checked and run as the static op that it stands for.

use runnel_core::{
    Attribute, Datum, Evaluation, Interpreter, Module, OpError, OpView, Operation, Type, ensure,
};
use runnel_tensor::{ElementType, Scalar, Tensor, TensorType};

use super::shape::{verify_broadcast_dimensions, verify_element_count};
use crate::types::{
    INTEGER, Inferred, Ranked, Verdict, checked_size, dimension, distinct_dimensions, operands,
    result, same_elements, scalar,
};
use crate::{Foreign, StableHlo};

/// Checks that an operand holds integers and has this shape.
pub fn shape_operand(op: OpView<'_>, index: usize, shape: &[usize]) -> Verdict {
    let ty = Ranked::of(op.operand_type(index))?.holding(INTEGER)?;
    let expected = Type::tensor(ty.element, shape);
    ensure!(
        *op.operand_type(index) == expected,
        "needs a {expected} as operand #{index}, not {ty}"
    );
    Ok(())
}

/// The integers of an operand that a constant gives.
pub fn constant_operand(op: OpView<'_>, index: usize) -> Option<Vec<i64>> {
    let constant =
        op.producer(index).filter(|it| it.is(StableHlo::Constant) || it.is(Foreign::Constant));
    constant?.attribute("value")?.to_integers()
}

/// Padding as an attribute, from its items in row-major order.
pub fn padding_attribute(values: &[i64]) -> Attribute {
    let ty = TensorType::new(ElementType::I64, [values.len() / 2, 2]);
    Tensor::from_fn(ty, |i| Scalar::from_int(ElementType::I64, values[i].into())).into()
}

/// A static op that does what a dynamic one does, and has the same results.
pub struct StaticForm {
    pub op: Operation,
    /// The result's shape, if it was an operand, which the static op has no way to infer.
    pub shape: Option<Vec<usize>>,
}

/// The static form of `op`, if it is dynamic and `known` gives the operands that this needs.
pub fn static_form(
    module: &Module,
    op: &Operation,
    known: impl Fn(usize) -> Option<Vec<i64>>,
) -> Option<StaticForm> {
    let (kind, kept, names): (_, _, &[_]) = match op.kind()? {
        StableHlo::DynamicBroadcastInDim => (StableHlo::BroadcastInDim, 1, &[]),
        StableHlo::DynamicIota => (StableHlo::Iota, 0, &[]),
        StableHlo::DynamicReshape => (StableHlo::Reshape, 1, &[]),
        StableHlo::DynamicConv => (StableHlo::Convolution, 2, &["padding"]),
        StableHlo::DynamicGather => (StableHlo::Gather, 2, &["slice_sizes"]),
        StableHlo::DynamicPad => {
            (StableHlo::Pad, 2, &["edge_padding_low", "edge_padding_high", "interior_padding"])
        }
        StableHlo::RealDynamicSlice => {
            (StableHlo::Slice, 1, &["start_indices", "limit_indices", "strides"])
        }
        StableHlo::SetDimensionSize => {
            let mut limits = module.tensor_type(op.operands[0])?.shape.clone();
            limits[op.integer("dimension")? as usize] = *known(1)?.first()? as usize;
            let op = Operation::new(
                StableHlo::Slice,
                [op.operands[0]],
                op.results.clone(),
                &op.location,
            )
            .with_attribute("start_indices", vec![0i64; limits.len()])
            .with_attribute("strides", vec![1i64; limits.len()])
            .with_attribute("limit_indices", limits);
            return Some(StaticForm { op, shape: None });
        }
        _ => return None,
    };
    let mut op = op.clone().with_operands(&op.operands[..kept]);
    op.name = kind.into();
    op.attributes.remove("known_expanding_dimensions");
    op.attributes.remove("known_nonexpanding_dimensions");
    for (index, &name) in (kept..).zip(names) {
        let values = known(index)?;
        op.attributes.insert(
            name,
            if name == "padding" { padding_attribute(&values) } else { values.into() },
        );
    }
    if !names.is_empty() {
        return Some(StaticForm { op, shape: None });
    }
    let given = known(kept).map(|sizes| sizes.into_iter().map(|size| size as usize).collect());
    let shape = given.or_else(|| Some(module.tensor_type(op.results[0])?.shape.clone()))?;
    Some(StaticForm { op, shape: Some(shape) })
}

impl StaticForm {
    /// The type of the result, which must be compatible with the declared one.
    pub fn result_type(&self, module: &Module) -> Result<Type, OpError> {
        let view = OpView::new(module, &self.op);
        let ty = match &self.shape {
            Some(shape) => {
                shape.iter().try_for_each(|&size| {
                    checked_size((size as i64).into(), "shape operand").map(drop)
                })?;
                Type::tensor(result(view)?.element, shape.clone())
            }
            None => view.infer()?.remove(0),
        };
        let declared = view.result_type(0);
        ensure!(ty.is_compatible_with(declared), "is declared to give {declared}, but gives {ty}");
        Ok(ty)
    }
}

pub fn verify(op: OpView<'_>) -> Verdict {
    let result = result(op)?;
    let [first] = operands(op)?;
    match op.kind() {
        Some(StableHlo::DynamicIota) => {
            shape_operand(op, 0, &[result.rank()])?;
            dimension(op, "iota_dimension", result.rank(), "C1")?;
        }
        Some(StableHlo::DynamicBroadcastInDim) => {
            shape_operand(op, 1, &[result.rank()])?;
            verify_broadcast_dimensions(op)?;
            let hints = ["known_expanding_dimensions", "known_nonexpanding_dimensions"]
                .map(|name| op.sizes(name));
            distinct_dimensions(
                &hints.concat(),
                first.rank(),
                "the known dimensions",
                "C8 to C10",
            )?;
        }
        Some(StableHlo::DynamicReshape) => {
            shape_operand(op, 1, &[result.rank()])?;
            verify_element_count(op)?;
        }
        Some(StableHlo::DynamicConv) => shape_operand(op, 2, &[first.rank() - 2, 2])?,
        Some(StableHlo::DynamicGather) => shape_operand(op, 2, &[first.rank()])?,
        _ => {
            let lists = op.operands.len() - 3..op.operands.len();
            let data = Ranked::all(&op.operand_types()[..lists.start])?;
            lists.into_iter().try_for_each(|index| shape_operand(op, index, &[first.rank()]))?;
            let label = if op.is(StableHlo::DynamicPad) { "C1" } else { "real_dynamic_slice" };
            same_elements(&[data, vec![result.clone()]].concat(), label)?;
            ensure!(result.rank() == first.rank(), "needs {first} and {result} to have one rank");
        }
    }
    if op.is(StableHlo::DynamicPad) {
        let mut interior = constant_operand(op, 4).into_iter().flatten();
        ensure!(interior.all(|gap| gap >= 0), "has a negative interior padding (C3)");
    }
    let Some(form) = static_form(op.module, op.op, |index| constant_operand(op, index)) else {
        return Ok(());
    };
    let ty = form.result_type(op.module)?;
    if form.shape.is_none() {
        return Ok(());
    }
    // The static op is checked in a module of its own, where its result can have the new type.
    let mut module = Module::new();
    let operands = module.new_values(op.module.value_types(&form.op.operands));
    let op = form.op.with_operands(operands).with_results([module.new_value(ty)]);
    OpView::new(&module, &op).verify()
}

pub fn evaluate(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let known = |index: usize| {
        Some(x[index].tensor().ok()?.elements().map(|it| it.to_int() as i64).collect())
    };
    let form = static_form(interpreter.module(), op, known).ok_or("needs static shapes")?;
    form.result_type(interpreter.module())?;
    Ok(interpreter.evaluate(&form.op, &x[..form.op.operands.len()])?)
}

pub fn get_size_type(op: OpView<'_>) -> Inferred {
    let [operand] = operands(op)?;
    dimension(op, "dimension", operand.rank(), "C1")?;
    Ok(vec![scalar(ElementType::I32)])
}

/// The result of `get_dimension_size` on an operand of this shape, if that size is known.
pub fn dimension_size(op: &Operation, operand: &Type) -> Option<Tensor> {
    let size = operand.dimensions()?[op.integer("dimension")? as usize]?;
    Some(Tensor::scalar(Scalar::from_int(ElementType::I32, i32::try_from(size).ok()?.into())))
}

pub fn get_size(_: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let size = dimension_size(op, &x[0].tensor()?.ty().clone().into());
    Ok(vec![size.ok_or("gives a size that is too large for an i32")?.into()])
}

pub fn set_size_type(op: OpView<'_>) -> Inferred {
    let [mut operand] = operands(op)?;
    ensure!(*op.operand_type(1) == scalar(ElementType::I32), "needs a tensor<i32> as its size");
    let along = dimension(op, "dimension", operand.rank(), "set_dimension_size")?;
    operand.shape[along] = None;
    operand.converted(operand.element)
}
