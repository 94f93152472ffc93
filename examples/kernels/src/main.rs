//! `runnel-opt`, with one more dialect and one more pass.

fn main() -> std::process::ExitCode {
    let (mut registry, mut passes) = (runnel_opt::registry(), runnel_opt::passes());
    registry.add_dialect::<kernels::Kernels>();
    passes.push(kernels::swap_clouds());
    runnel_opt::main(registry, passes)
}
