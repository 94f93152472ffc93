//! The custom calls with which JAX exports ops that have dynamic shapes.

use runnel_core::{Attribute, Module, OpError, OpName, Operation, Type, Value, ValueMap, ensure};

use crate::ops::dynamic::padding_attribute;
use crate::types::checked_size;
use crate::{Chlo, StableHlo};

/// Whether `op` is a custom call that [`make_static`] changes.
pub fn is_dynamic_call(op: &Operation) -> bool {
    op.is(StableHlo::CustomCall)
        && (op.attribute("indices_of_shape_operands").is_some()
            || op.string("call_target_name").is_some_and(|it| it.starts_with("stablehlo.dynamic_")))
}

/// Turns `op` into the static op that it stands for. `known` gives its shape operands.
pub fn make_static(
    module: &mut Module,
    op: &mut Operation,
    known: impl Fn(Value) -> Option<Vec<i64>>,
) -> Result<(), OpError> {
    let take_last = |op: &mut Operation| {
        op.operands.pop().and_then(&known).ok_or("has a shape operand that is not a constant")
    };
    let shape_operands = op.sizes("indices_of_shape_operands");
    if op.attributes.remove("indices_of_shape_operands").is_some() {
        let kept = op.operands.len().saturating_sub(op.results.len());
        ensure!(
            shape_operands.into_iter().eq(kept..kept + op.results.len()),
            "needs its shape operands last"
        );
        for result in op.results.clone().into_iter().rev() {
            set_shape(module, result, &take_last(op)?)?;
        }
        if let Some(Attribute::Array(mut layouts)) = op.attributes.remove("operand_layouts") {
            layouts.truncate(kept);
            op.attributes.insert("operand_layouts", Attribute::Array(layouts));
        }
    }
    let only = |values: Vec<i64>| values.first().copied().ok_or("needs a scalar as k");
    let start = |kind: OpName, op: &Operation| {
        Operation::new(kind, op.operands.clone(), op.results.clone(), &op.location)
    };
    match op.string("call_target_name").unwrap_or_default() {
        "stablehlo.dynamic_top_k" => {
            let k = only(take_last(op)?)?;
            *op = start(Chlo::TopK.into(), op).with_attribute("k", k);
        }
        "stablehlo.dynamic_approx_top_k" => {
            let k = only(take_last(op)?)?;
            let config = op.attribute("mhlo.backend_config").and_then(Attribute::as_dictionary);
            let config = config.cloned().unwrap_or_default().with("top_k", k);
            op.attributes.insert("mhlo.backend_config", config);
            op.attributes.insert("call_target_name", "ApproxTopK");
        }
        "stablehlo.dynamic_rng_bit_generator" => {
            let shape = take_last(op)?;
            set_shape(module, *op.results.get(1).ok_or("needs two results")?, &shape)?;
            let algorithm = op.attribute("rng_algorithm").ok_or("needs an rng_algorithm")?.clone();
            *op = start(StableHlo::RngBitGenerator.into(), op)
                .with_attribute("rng_algorithm", algorithm);
        }
        "stablehlo.dynamic_reduce_window" => {
            let name =
                op.attribute("called_computations").and_then(|it| it.as_array()?.first()?.as_str());
            let body = name
                .and_then(|name| module.function(name))
                .ok_or("needs a reducer")?
                .body()
                .clone();
            let mut body = body.clone_fresh(module, &mut ValueMap::new());
            body.ops.last_mut().ok_or("needs a reducer with a body")?.name =
                StableHlo::Return.into();
            *op = start(StableHlo::ReduceWindow.into(), op).with_region(body);
            let padding = padding_attribute(&take_last(op)?);
            op.attributes.insert("padding", padding);
            for name in
                ["window_dilations", "base_dilations", "window_strides", "window_dimensions"]
            {
                let values = take_last(op)?;
                op.attributes.insert(name, values);
            }
        }
        _ => {}
    }
    Ok(())
}

fn set_shape(module: &mut Module, value: Value, sizes: &[i64]) -> Result<(), OpError> {
    let declared = module.value_type(value);
    let shape = sizes.iter().map(|&size| checked_size(size.into(), "shape operand"));
    let ty = Type::tensor(
        declared.element().ok_or("needs tensors")?,
        shape.collect::<Result<Vec<_>, _>>()?,
    );
    ensure!(ty.is_compatible_with(declared), "is declared to give {declared}, but gives {ty}");
    module.set_value_type(value, ty);
    Ok(())
}
