//! Calls of code outside the program.

use runnel_core::{
    Attribute, Datum, Evaluation, Interpreter, Module, OpError, OpView, Operation, Type, ensure,
};
use runnel_tensor::Tensor;

use super::reduction::sort_along;
use super::{check, element_at, generate, linear_algebra, tensors};
use crate::types::{Verdict, distinct_dimensions};
use crate::{Chlo, library_routine};

/// The target of JAX's checks on dynamic shapes.
pub const SHAPE_ASSERTION: &str = "shape_assertion";

/// The targets that give back their operands.
const ANNOTATIONS: [&str; 3] = ["Sharding", "LayoutConstraint", "annotate_device_placement"];

/// The value of `api_version` under which `backend_config` is a dictionary.
const TYPED_FFI: i64 = 4;

fn target(op: &Operation) -> &str {
    op.string("call_target_name").unwrap_or_default()
}

pub fn is_pure(op: &Operation) -> bool {
    !op.flag("has_side_effect") && !op.results.is_empty()
}

pub fn verify(op: OpView<'_>) -> Verdict {
    if let Some(config) = op.attribute("backend_config") {
        let is_typed = op.integer("api_version") == Some(TYPED_FFI);
        let suits = is_typed == config.as_dictionary().is_some();
        ensure!(
            suits,
            "needs a dictionary as backend_config if and only if api_version is {TYPED_FFI}"
        );
    }
    ensure!(
        target(op.op) != "CreateBuffer" || op.operands.is_empty(),
        "to CreateBuffer takes no operands"
    );
    let results = match op.result_types().as_slice() {
        [Type::Tuple(types)] => types.clone(),
        types => types.to_vec(),
    };
    match ["operand_layouts", "result_layouts"]
        .map(|name| op.attribute(name).and_then(Attribute::as_array))
    {
        [Some(of_operands), Some(of_results)] => {
            verify_layouts(of_operands, &op.operand_types(), "operand_layouts")?;
            verify_layouts(of_results, &results, "result_layouts")?;
        }
        [None, None] => {}
        _ => {
            return Err(
                "needs layouts for both its operands and its results, or for neither".into()
            );
        }
    }
    let aliases = op.attribute("output_operand_aliases").and_then(Attribute::as_array);
    aliases.unwrap_or_default().iter().try_for_each(|alias| verify_alias(op, alias))?;
    if check::is_check(op.op) { check::verify(op) } else { Ok(()) }
}

fn verify_layouts(layouts: &[Attribute], types: &[Type], name: &str) -> Verdict {
    ensure!(layouts.len() == types.len(), "needs {} {name}, not {}", types.len(), layouts.len());
    for (layout, ty) in layouts.iter().zip(types) {
        ensure!(!matches!(ty, Type::Tuple(_)), "cannot have {name} for a tuple");
        let rank =
            ty.dimensions().map(|it| it.len()).or(ty.as_memref().map(|it| it.rank())).unwrap_or(0);
        let layout: Vec<_> =
            layout.to_integers().into_iter().flatten().map(|d| d as usize).collect();
        ensure!(layout.len() == rank, "needs {rank} dimensions in the layout of {ty}");
        distinct_dimensions(&layout, rank, name, "a layout is a permutation")?;
    }
    Ok(())
}

fn verify_alias(op: OpView<'_>, alias: &Attribute) -> Verdict {
    let part = |whole: Type, name: &str| {
        let mut path = alias.field(name).and_then(Attribute::to_integers).into_iter().flatten();
        let part = path.try_fold(whole, |ty, index| match ty {
            Type::Tuple(types) => types.get(index as usize).cloned(),
            _ => None,
        });
        part.ok_or_else(|| format!("has an alias whose {name} are out of range"))
    };
    let index = alias.field("operand_index").and_then(Attribute::as_integer).unwrap_or(-1) as usize;
    ensure!(index < op.operands.len(), "has an alias whose operand_index is out of range");
    let results = if op.results.len() == 1 {
        op.result_type(0).clone()
    } else {
        Type::Tuple(op.result_types())
    };
    let operand = part(op.operand_type(index).clone(), "operand_tuple_indices")?;
    let result = part(results, "output_tuple_indices")?;
    ensure!(operand.is_compatible_with(&result), "has an alias of {operand} as {result}");
    Ok(())
}

/// Whether the custom call `op` names a target that is built in, and so can be evaluated.
pub fn is_built_in_call(module: &Module, op: &Operation) -> bool {
    let names = [SHAPE_ASSERTION, "AllocateBuffer", "ApproxTopK", "mhlo.topk"];
    names.iter().chain(&ANNOTATIONS).any(|&name| name == target(op))
        || check::is_check(op)
        || !matches!(library_routine(module, op), Ok(None))
}

pub fn evaluate(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let signature = || interpreter.module().signature(op);
    match target(op) {
        _ if check::is_check(op) => check::evaluate(interpreter, op, x),
        SHAPE_ASSERTION => assert_shapes(op, &tensors(x)?).map(|()| Vec::new()),
        target if ANNOTATIONS.contains(&target) && signature().inputs == signature().results => {
            Ok(x.to_vec())
        }
        "AllocateBuffer" => (0..op.results.len())
            .map(|i| Ok(Tensor::zeros(interpreter.result_type(op, i)?).into()))
            .collect(),
        "ApproxTopK" => approximate_top_k(interpreter, op, &tensors(x)?),
        "mhlo.topk" => top_k(interpreter, op, x),
        _ if library_routine(interpreter.module(), op)?.is_some() => {
            linear_algebra::call_routine(interpreter, op, x)
        }
        target => Err(format!("calls the unknown target {target:?}").into()),
    }
}

/// Fails with the op's message, in which `{0}` is the second operand, unless the first is true.
pub fn assert_shapes(op: &Operation, operands: &[&Tensor]) -> Verdict {
    let values: Option<Vec<_>> = operands.iter().map(|operand| operand.elements().next()).collect();
    let Some([holds, details @ ..]) = values.as_deref() else { return Err("needs scalars".into()) };
    let mut message = op.string("error_message").unwrap_or_default().to_owned();
    for (index, detail) in details.iter().enumerate() {
        message = message.replace(&format!("{{{index}}}"), &detail.to_string());
    }
    ensure!(holds.to_bool(), "asserts on the shapes of the inputs: {message}");
    Ok(())
}

/// An older spelling of `chlo.top_k`.
fn top_k(interpreter: &mut Interpreter<'_>, op: &Operation, x: &[Datum]) -> Evaluation {
    let largest = op.attribute("mhlo.attributes").and_then(|it| it.field("largest")?.as_bool());
    ensure!(largest != Some(false), "cannot be interpreted with 'largest = false'");
    let module = interpreter.module();
    let k = op.results.first().and_then(|&values| module.tensor_type(values)?.shape.last());
    let op = Operation::new(Chlo::TopK, op.operands.clone(), op.results.clone(), &op.location)
        .with_attribute("k", *k.ok_or("needs results with a static shape, and not scalars")?);
    OpView::new(module, &op).verify()?;
    Ok(interpreter.evaluate(&op, x)?)
}

/// The exact answer, which is one that the approximation allows.
fn approximate_top_k(
    interpreter: &mut Interpreter<'_>,
    op: &Operation,
    operands: &[&Tensor],
) -> Evaluation {
    let along =
        op.attribute("mhlo.backend_config").and_then(|it| it.field("reduction_dim")?.as_integer());
    let comparator =
        op.attribute("called_computations").and_then(|it| it.as_array()?.first()?.as_str());
    let (along, comparator) =
        along.zip(comparator).ok_or("needs a reduction_dim and a comparator")?;
    let inputs = &operands[..operands.len() / 2];
    let shape = inputs.first().map_or(&[][..], |input| &input.ty().shape);
    let conforms =
        inputs.len() == op.results.len() && inputs.iter().all(|it| it.ty().shape == shape);
    ensure!(
        conforms && (along as usize) < shape.len(),
        "needs inputs of one shape, and a result for each"
    );
    let sorted = sort_along(inputs, along as usize, |pairs| {
        let arguments = pairs.into_iter().map(|value| Tensor::scalar(value).into()).collect();
        let results = interpreter.run(comparator, arguments)?;
        let first = results.first().ok_or("needs a comparator with a result")?;
        Ok(first.tensor()?.elements().any(|value| value.to_bool()))
    })?;
    let front = |(index, sorted): (usize, &Tensor)| -> Result<Datum, OpError> {
        let ty = interpreter.result_type(op, index)?;
        let fits = ty.rank() == shape.len()
            && ty.shape.iter().zip(shape).all(|(part, whole)| part <= whole);
        ensure!(fits, "cannot take a {ty} from a {}", sorted.ty());
        Ok(generate(ty, |index| Ok(element_at(sorted, index)))?.remove(0))
    };
    sorted.iter().enumerate().map(front).collect()
}
