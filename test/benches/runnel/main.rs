//! The benchmarks, in one executable since it links MLIR. Run them with `make microbench`.

mod programs;
mod runtime;

criterion::criterion_group!(
    benchmarks,
    runtime::dispatch,
    runtime::caches,
    programs::eager_ops,
    programs::kernel_product,
    programs::reordered_product,
    programs::matmul,
);
criterion::criterion_main!(benchmarks);
