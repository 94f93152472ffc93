//! A module as JSON, for tools that would rather not parse MLIR.

use runnel_core::{Module, Operation, Value};
use serde_json::json;

/// The version of the layout below.
const VERSION: u32 = 1;

pub(super) fn render(module: &Module, name: &str, stage: &str) -> String {
    let ops: Vec<_> = module.body.ops.iter().map(|op| operation(module, op)).collect();
    format!("{:#}\n", json!({"version": VERSION, "module": name, "stage": stage, "ops": ops}))
}

fn definitions(module: &Module, values: &[Value]) -> serde_json::Value {
    let define =
        |&value: &Value| json!({"id": value.index(), "type": module.value_type(value).to_string()});
    values.iter().map(define).collect()
}

fn operation(module: &Module, op: &Operation) -> serde_json::Value {
    let attributes = op.attributes.iter().map(|(name, value)| (name, value.to_string()));
    let regions = op.regions.iter().map(|region| {
        let ops: Vec<_> = region.ops.iter().map(|op| operation(module, op)).collect();
        json!({"arguments": definitions(module, &region.arguments), "ops": ops})
    });
    json!({
        "name": op.name.as_str(),
        "location": op.location.to_string(),
        "operands": op.operands.iter().map(|value| value.index()).collect::<Vec<_>>(),
        "results": definitions(module, &op.results),
        "attributes": attributes.collect::<serde_json::Value>(),
        "regions": regions.collect::<Vec<_>>(),
    })
}
