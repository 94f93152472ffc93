//! What the runtime costs beside the kernels, and what the caches save.

use criterion::Criterion;
use runnel::{Client, Options, RunOptions, StableHlo};
use runnel_test::{client, gauss_matvec, module};

use crate::programs::inputs;

const SMALL: &str = "func.func @main(%x: tensor<16xf32>, %y: tensor<16xf32>) -> tensor<16xf32> {
  %sum = stablehlo.add %x, %y : tensor<16xf32>
  return %sum : tensor<16xf32>
}";

pub fn dispatch(criterion: &mut Criterion) {
    let (client, options, run) = (Client::default(), Options::default(), RunOptions::default());
    let executable = client.compile(&module(SMALL), &options).unwrap();
    let inputs = inputs(&client, &executable);
    let mut group = criterion.benchmark_group("dispatch");
    group.bench_function("blocking", |bencher| bencher.iter(|| executable.run(&inputs).unwrap()));
    group.bench_function("queued, each of many", |bencher| {
        bencher.iter_custom(|launches| {
            let started = std::time::Instant::now();
            (0..launches).for_each(|_| _ = executable.launch(&inputs, &run).unwrap());
            client.devices()[0].synchronize().unwrap();
            started.elapsed()
        });
    });
    group.bench_function("queued and awaited", |bencher| {
        bencher.iter(|| executable.launch(&inputs, &run).unwrap().results[0].wait().unwrap());
    });
    group.bench_function("eager and awaited", |bencher| {
        let add = || client.eager(&inputs, &options, |builder, x| builder.apply(StableHlo::Add, x));
        bencher.iter(|| add().unwrap().wait().unwrap());
    });
    group.finish();
}

/// From text to an executable. Each new client starts with nothing in memory.
pub fn caches(criterion: &mut Criterion) {
    let (folder, options, warm) =
        (tempfile::tempdir().unwrap(), Options::default(), Client::default());
    let compile = |client: &Client| client.compile(&gauss_matvec(100_000), &options).unwrap();
    let with_folder = || client(|options| options.cache_dir = Some(folder.path().into()));
    let mut group = criterion.benchmark_group("compile");
    group.sample_size(20);
    group.bench_function("no cache", |bencher| bencher.iter(|| compile(&Client::default())));
    group.bench_function("hit on disk", |bencher| bencher.iter(|| compile(&with_folder())));
    group.bench_function("hit in memory", |bencher| bencher.iter(|| compile(&warm)));
    group.finish();
}
