//! Ops that apply a scalar computation along dimensions: reduce, map and sort.

use std::cmp::Reverse;

use runnel_core::{
    Datum, Evaluation, Interpreter, OpError, OpView, Operation, Region, Separated, Type, ensure,
};
use runnel_tensor::{ElementType, Indices, Scalar, Tensor, TensorType};

use super::{pick, place, tensors};
use crate::attributes::compare::total_order_key;
use crate::attributes::dimensions::others;
use crate::types::{
    BITS, FLOAT, Inferred, Ranked, Size, agree, common_shape, distinct_dimensions, operands,
    region_signature, scalar, shapes_agree,
};

fn is_promotable(from: ElementType, to: ElementType) -> bool {
    let same_kind = from.kind() == to.kind() || (from.is_integer() && to.is_integer());
    same_kind && from.bits() <= to.bits()
}

/// Checks a region that folds `inputs` into accumulators, and gives their element types.
///
/// Old programs have accumulators that keep some of the dimensions `kept`, which verify.
pub fn accumulator_types(
    op: OpView<'_>,
    region: usize,
    inputs: &[Ranked],
    initial_values: &[Ranked],
    kept: &[Size],
    label: &str,
) -> Result<Vec<ElementType>, OpError> {
    let returned = op.returned_types(region);
    let count = inputs.len();
    ensure!(returned.len() == count, "needs its region to return {count} values ({label})");
    let accumulators = Ranked::all(&returned)?;
    let arguments = [returned.as_slice(), &returned].concat();
    region_signature(op, region, (&arguments, &returned), &format!("its region ({label})"))?;
    for ((accumulator, input), initial) in accumulators.iter().zip(inputs).zip(initial_values) {
        for from in [input.element, initial.element] {
            let to = accumulator.element;
            ensure!(is_promotable(from, to), "cannot accumulate {from} in {to} ({label})");
        }
        let mut remaining = kept.iter();
        let fits = accumulator.shape.iter().all(|&size| remaining.any(|&other| agree(size, other)));
        let fits = fits && shapes_agree(&accumulator.shape, &initial.shape);
        ensure!(fits, "cannot accumulate {input} from {initial} in {accumulator} ({label})");
    }
    Ok(accumulators.iter().map(|accumulator| accumulator.element).collect())
}

/// Runs a region on scalars, each converted to the type of its argument.
pub fn apply(
    interpreter: &mut Interpreter<'_>,
    region: &Region,
    values: impl IntoIterator<Item = Scalar>,
) -> Result<Vec<Scalar>, OpError> {
    let mut arguments = Vec::with_capacity(region.arguments.len());
    for (value, &argument) in values.into_iter().zip(&region.arguments) {
        let ty = interpreter.module().tensor_type(argument).filter(|ty| ty.rank() == 0);
        let element = interpreter.element_type(ty.ok_or("needs a region on scalars")?.element);
        arguments.push(Tensor::scalar(value.convert(element)).into());
    }
    let results = interpreter.run_region(region, arguments)?;
    results.iter().map(|result| Ok(result.tensor()?.get(0))).collect()
}

/// The results of `reduce` or `reduce_window`. For an index of them, `sources` gives the positions
/// in the inputs that are folded, with `None` for padding.
pub fn fold(
    interpreter: &mut Interpreter<'_>,
    op: &Operation,
    operands: &[Datum],
    sources: impl Fn(&[usize]) -> Vec<Option<usize>>,
) -> Evaluation {
    let operands = tensors(operands)?;
    let (inputs, initial) = operands.split_at(operands.len() / 2);
    ensure!(initial.iter().all(|it| it.ty().rank() == 0), "needs initial values of rank 0");
    let initial: Vec<_> = initial.iter().map(|value| value.get(0)).collect();
    let results = (0..inputs.len()).map(|i| interpreter.result_type(op, i).map(Tensor::zeros));
    let mut results = results.collect::<Result<Vec<_>, _>>()?;
    for (position, index) in results[0].ty().indices().enumerate() {
        let mut state = initial.clone();
        for source in sources(&index) {
            let next = inputs
                .iter()
                .zip(&initial)
                .map(|(it, &padding)| source.map_or(padding, |at| it.get(at)));
            state = apply(interpreter, &op.regions[0], state.into_iter().chain(next))?;
        }
        results.iter_mut().zip(state).for_each(|(result, value)| result.set(position, value));
    }
    Ok(results.into_iter().map(Datum::from).collect())
}

pub fn reduce_type(op: OpView<'_>) -> Inferred {
    let types = Ranked::all(&op.operand_types())?;
    let (inputs, initial_values) = types.split_at(types.len() / 2);
    let (shape, dimensions) = (common_shape(inputs, "C1")?, op.sizes("dimensions"));
    distinct_dimensions(&dimensions, shape.len(), "dimensions", "C4, C5")?;
    let kept = pick(&shape, &others(shape.len(), &[&dimensions]));
    let elements = accumulator_types(op, 0, inputs, initial_values, &kept, "C6")?;
    Ok(elements.into_iter().map(|element| Type::ranked(element, kept.clone())).collect())
}

pub fn reduce(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let input = x[0].tensor()?;
    let shape = &input.ty().shape;
    let kept = others(shape.len(), &[&op.sizes("dimensions")]);
    let reduced = others(shape.len(), &[&kept]);
    fold(interpreter, op, x, |index| {
        let mut source = vec![0; shape.len()];
        place(&mut source, &kept, index);
        let position = |inner: Vec<usize>| {
            place(&mut source, &reduced, &inner);
            Some(input.position(&source))
        };
        Indices::new(&pick(shape, &reduced)).map(position).collect()
    })
}

pub fn map_type(op: OpView<'_>) -> Inferred {
    let inputs = Ranked::all(&op.operand_types())?;
    let shape = common_shape(&inputs, "C1")?;
    let is_whole = op.sizes("dimensions").into_iter().eq(0..shape.len());
    ensure!(is_whole, "needs dimensions to list every dimension in order (C3)");
    let returned = Ranked::all(&op.returned_types(0))?;
    let element = returned.first().ok_or("needs a computation that returns a scalar (C4)")?.element;
    let scalars: Vec<_> = inputs.iter().map(|input| scalar(input.element)).collect();
    region_signature(op, 0, (&scalars, &[scalar(element)]), "its computation (C4)")?;
    Ok(vec![Type::ranked(element, shape)])
}

pub fn map(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let inputs = tensors(x)?;
    super::generate(interpreter.result_type(op, 0)?, |index| {
        let values = inputs.iter().map(|input| super::element_at(input, index));
        Ok(apply(interpreter, &op.regions[0], values)?[0])
    })
}

pub fn sort_type(op: OpView<'_>) -> Inferred {
    let inputs = Ranked::all(&op.operand_types())?;
    let (rank, along) =
        (common_shape(&inputs, "C3")?.len() as i64, op.integer("dimension").unwrap_or(-1));
    ensure!(
        (-rank..rank).contains(&along),
        "cannot sort {} along {along} (C4)",
        Separated(&inputs)
    );
    let pairs: Vec<_> = inputs.iter().flat_map(|input| [input.element; 2]).map(scalar).collect();
    region_signature(op, 0, (&pairs, &[scalar(ElementType::Bool)]), "its comparator (C5)")?;
    Ok(op.operand_types())
}

pub fn sort(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let inputs = tensors(x)?;
    let along = op.integer("dimension").unwrap_or(-1).rem_euclid(inputs[0].ty().rank() as i64);
    let precedes = |pairs| Ok(apply(interpreter, &op.regions[0], pairs)?[0].to_bool());
    Ok(sort_along(&inputs, along as usize, precedes)?.into_iter().map(Datum::from).collect())
}

/// Sorts stably. `precedes` is given two elements of each input.
pub fn sort_along(
    inputs: &[&Tensor],
    along: usize,
    mut precedes: impl FnMut(Vec<Scalar>) -> Result<bool, OpError>,
) -> Result<Vec<Tensor>, OpError> {
    let ty = inputs[0].ty();
    let (size, stride) = (ty.shape[along], ty.strides()[along]);
    let mut results: Vec<Tensor> = inputs.iter().map(|&input| input.clone()).collect();
    for first in (0..ty.element_count()).filter(|position| (position / stride).is_multiple_of(size))
    {
        let line: Vec<_> = (0..size).map(|i| first + i * stride).collect();
        let pairs = |a, b| inputs.iter().flat_map(|input| [input.get(a), input.get(b)]).collect();
        for (&to, from) in line.iter().zip(merge_sort(&line, &mut |a, b| precedes(pairs(a, b)))?) {
            results
                .iter_mut()
                .zip(inputs)
                .for_each(|(result, input)| result.set(to, input.get(from)));
        }
    }
    Ok(results)
}

/// The standard library's sort may panic on a comparator that is not an order, as a user's can be.
fn merge_sort(
    items: &[usize],
    precedes: &mut impl FnMut(usize, usize) -> Result<bool, OpError>,
) -> Result<Vec<usize>, OpError> {
    if items.len() < 2 {
        return Ok(items.to_vec());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let mut right = merge_sort(right, precedes)?.into_iter().peekable();
    let mut merged = Vec::with_capacity(items.len());
    for item in merge_sort(left, precedes)? {
        while let Some(&other) = right.peek()
            && precedes(other, item)?
        {
            merged.extend(right.next());
        }
        merged.push(item);
    }
    merged.extend(right);
    Ok(merged)
}

pub fn top_k_type(op: OpView<'_>) -> Inferred {
    let ([operand], k) = (operands(op)?, op.integer("k").unwrap_or_default());
    let mut shape = operand.clone().holding(BITS | FLOAT)?.shape;
    let fits = shape.pop().is_some_and(|last| k >= 0 && last.is_none_or(|last| k as usize <= last));
    ensure!(fits, "cannot take {k} from the last dimension of {operand}");
    shape.push(Some(k as usize));
    Ok([operand.element, ElementType::I32]
        .map(|element| Type::ranked(element, shape.clone()))
        .into())
}

pub fn top_k(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let (operand, ty) = (x[0].tensor()?, interpreter.result_type(op, 0)?);
    let [size, k] = [operand.ty(), &ty].map(|ty| ty.shape[ty.rank() - 1]);
    let mut chosen = Vec::new();
    for row in 0..ty.element_count() / k.max(1) {
        let mut positions: Vec<_> = (row * size..(row + 1) * size).collect();
        positions.sort_by_key(|&position| Reverse(total_order_key(operand.get(position))));
        chosen.extend_from_slice(&positions[..k]);
    }
    let index = |i: usize| Scalar::from_int(ElementType::I32, (chosen[i] % size) as i128);
    let indices = Tensor::from_fn(TensorType::new(ElementType::I32, ty.shape.clone()), index);
    Ok(vec![Tensor::from_fn(ty, |i| operand.get(chosen[i])).into(), indices.into()])
}
