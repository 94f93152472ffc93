//! The time to compile and to run whole programs.

use criterion::{BenchmarkId, Criterion, Throughput};
use runnel::tensor::{ElementType, TensorType};
use runnel::{Buffer, Client, Executable, Module, Options, StableHlo};
use runnel_test::{gauss_matvec, options, outer_matvec, tensor};

pub fn inputs(client: &Client, executable: &Executable) -> Vec<Buffer> {
    executable.parameters().iter().map(|ty| client.put(tensor(ty, |i| (i as f64).sin()))).collect()
}

/// Times the run at each size, in units of `work(size)`, and the compilation at the last.
fn measure(
    criterion: &mut Criterion,
    name: &str,
    sizes: [usize; 3],
    program: fn(usize) -> Module,
    work: fn(usize) -> usize,
) {
    let options = options(|options| options.memory_limit = 256 << 20);
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10);
    let largest = program(sizes[2]);
    // A new client has nothing in its cache.
    group.bench_function("compile", |bencher| {
        bencher.iter(|| Client::default().compile(&largest, &options).unwrap());
    });
    let client = Client::default();
    for size in sizes {
        let executable = client.compile(&program(size), &options).unwrap();
        let inputs = inputs(&client, &executable);
        group.throughput(Throughput::Elements(work(size) as u64));
        group.bench_function(BenchmarkId::new("run", size), |bencher| {
            bencher.iter(|| executable.run(&inputs).unwrap());
        });
    }
    group.finish();
}

/// The fixed cost of a compilation, which an eager op pays at each new shape.
pub fn eager_ops(criterion: &mut Criterion) {
    let matrix = TensorType::new(ElementType::F32, [32, 32]);
    let mut group = criterion.benchmark_group("compile_one_op");
    for name in ["add", "sine", "dot"] {
        let module = Module::build(name, &[matrix.clone(), matrix.clone()], |builder, x| {
            Ok(vec![match name {
                "add" => builder.apply(StableHlo::Add, x)?,
                "sine" => builder.apply(StableHlo::Sine, &x[..1])?,
                _ => builder.dot(x[0], x[1])?,
            }])
        });
        let (module, options) = (module.unwrap(), Options::default());
        group.bench_function(name, |bencher| {
            bencher.iter(|| Client::default().compile(&module, &options).unwrap());
        });
    }
    group.finish();
}

/// `exp(-sqdist(x, y)) @ v`, counted in pairs of points.
pub fn kernel_product(criterion: &mut Criterion) {
    measure(criterion, "gauss_matvec", [200, 2_000, 20_000], gauss_matvec, |points| points.pow(2));
}

/// `(x @ y.T) @ v` at rank 8, counted in rows.
pub fn reordered_product(criterion: &mut Criterion) {
    let sizes = [1_000, 30_000, 1_000_000];
    measure(criterion, "outer_matvec", sizes, |rows| outer_matvec(rows, 8), |rows| rows);
}

/// Square matrices, counted in floating-point operations.
pub fn matmul(criterion: &mut Criterion) {
    let program = |side| {
        let matrix = TensorType::new(ElementType::F32, [side, side]);
        let types = [matrix.clone(), matrix];
        Module::build("matmul", &types, |builder, x| Ok(vec![builder.dot(x[0], x[1])?])).unwrap()
    };
    measure(criterion, "matmul", [64, 512, 2048], program, |side| 2 * side.pow(3));
}
