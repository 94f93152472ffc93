//! `runnel-opt`, with all of Runnel's dialects and passes.

use std::process::ExitCode;

use runnel_core::Registry;

fn main() -> ExitCode {
    let mut registry = Registry::new();
    runnel_stablehlo::register(&mut registry);
    runnel_ein::register(&mut registry);
    runnel_plan::register(&mut registry);

    let mut passes = vec![runnel_core::cse(), runnel_core::dce()];
    passes.extend(runnel_stablehlo::passes());
    passes.push(runnel_backend::expand_collectives(Default::default()));
    passes.push(runnel_legalize::stablehlo_to_ein(runnel_ein::FloatMode::default()));
    passes.push(runnel_legalize::ein_simplify());
    passes.push(runnel_algebra::pass());
    passes.push(runnel_schedule::ein_to_plan(Default::default()));
    runnel_opt::main(registry, passes)
}
