//! The reference of every dialect, from its table.

use indexmap::IndexMap;

use crate::{AttributeDefinition, OpDefinition, Registry};

const INTRODUCTION: &str = "\
# Dialects

`runnel-opt --show-dialects` makes this page from the tables that define the ops. Store programs as
StableHLO: `ein` and `plan` are a view of the compiler's inside, and may change.

A name that ends in `...` is a list. An attribute in italics is optional, and an op may carry others.
";

const HEADER: &str = "\
| Op | Meaning | Operands | Attributes | Regions | Results |
| --- | --- | --- | --- | --- | --- |
";

impl Registry {
    /// A page of Markdown with a table of the ops of each dialect.
    pub fn reference(&self) -> String {
        let mut tables = IndexMap::<&str, String>::new();
        for op in self.ops() {
            let (dialect, name) = op.name().split_once('.').unwrap_or(("", op.name()));
            tables.entry(dialect).or_default().push_str(&row(name, op));
        }
        let sections =
            tables.iter().map(|(dialect, rows)| format!("\n## `{dialect}`\n\n{HEADER}{rows}"));
        sections.fold(INTRODUCTION.to_owned(), |page, section| page + &section)
    }
}

fn row(name: &str, op: &OpDefinition) -> String {
    let attribute = |it: &AttributeDefinition| {
        if it.required { it.name.to_owned() } else { format!("*{}*", it.name) }
    };
    let cells = [
        format!("`{name}`"),
        prose(op.summary),
        op.operand_names().listed(),
        op.attributes.iter().map(attribute).collect::<Vec<_>>().join(", "),
        op.region_names().listed(),
        op.result_count().map_or("Any".into(), |count| count.to_string()),
    ];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

/// A row's documentation, up to where it refers to Rust's items.
fn prose(documentation: &str) -> String {
    documentation.split(" See [").next().unwrap_or_default().trim().into()
}
