//! The benchmarks, in one executable since it links MLIR. Run them with `make microbench`.

mod programs;
mod runtime;

fn main() {
    // Left to itself, criterion may take `target` as relative to this crate.
    let reports = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("criterion");
    let mut criterion =
        criterion::Criterion::default().output_directory(&reports).configure_from_args();
    runtime::dispatch(&mut criterion);
    runtime::caches(&mut criterion);
    programs::eager_ops(&mut criterion);
    programs::kernel_product(&mut criterion);
    programs::reordered_product(&mut criterion);
    programs::matmul(&mut criterion);
    criterion.final_summary();
}
