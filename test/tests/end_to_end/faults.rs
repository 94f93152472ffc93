//! Faults injected under real generated code.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use runnel::{
    Allocator, Block, Buffer, Client, Executable, Grid, Options, PoolingAllocator,
    RedzoneAllocator, RunOptions, RuntimeError, Usage,
};
use runnel_exec::program::Space;
use runnel_exec::{NativeCode, Placement, Runtime};
use runnel_test::{client, gauss_matvec, module, numbers, options, tensor, vector};

/// Refuses the allocation that brings its countdown to zero.
struct Faulty(PoolingAllocator, AtomicUsize);

impl Allocator for Faulty {
    fn allocate(&self, bytes: usize) -> Result<Block, RuntimeError> {
        match self.1.fetch_sub(1, Ordering::Relaxed) {
            1 => Err(RuntimeError::OutOfMemory { bytes }),
            _ => self.0.allocate(bytes),
        }
    }

    fn release(&self, block: Block) {
        self.0.release(block);
    }

    fn usage(&self) -> Usage {
        self.0.usage()
    }
}

fn inputs(client: &Client, executable: &Executable) -> Vec<Buffer> {
    executable.parameters().iter().map(|ty| client.put(tensor(ty, |i| (i as f64).sin()))).collect()
}

#[test]
fn a_replica_that_runs_out_of_memory_leaves_no_other_waiting() {
    let faulty = Arc::new(Faulty(PoolingAllocator::new(usize::MAX), AtomicUsize::new(0)));
    let client = client(|options| (options.devices, options.allocator) = (3, faulty.clone()));
    let gather = module(
        r#"func.func @main(%x: tensor<1xf32>) -> tensor<3xf32> {
             %y = "stablehlo.all_gather"(%x) {all_gather_dim = 0,
               replica_groups = dense<[[0, 1, 2]]> : tensor<1x3xi64>} : (tensor<1xf32>) -> tensor<3xf32>
             return %y : tensor<3xf32>
           }"#,
    );
    let options = options(|options| options.grid = Grid { replicas: 3, partitions: 1 });
    let executable = client.compile(&gather, &options).unwrap();
    let inputs =
        client.devices().iter().map(|device| vec![device.put(vector(&[device.id() as f64]))]);
    let inputs: Vec<_> = inputs.collect();
    for countdown in 1.. {
        faulty.1.store(countdown, Ordering::Relaxed);
        match executable.run_grid(&inputs, &RunOptions::default()) {
            Err(error) => assert!(error.to_string().starts_with("out of memory"), "{error}"),
            Ok(runs) => {
                assert!(
                    countdown > 3
                        && runs.iter().all(|run| numbers(&run.results[0]) == [0.0, 1.0, 2.0])
                );
                break;
            }
        }
        assert_eq!(client.allocator().usage().live_bytes, 0);
    }
}

#[test]
fn sixteen_threads_get_the_same_bits_from_one_executable() {
    let client = Client::default();
    let executable = client.compile(&gauss_matvec(300), &Options::default()).unwrap();
    let inputs = inputs(&client, &executable);
    let expected = numbers(&executable.run(&inputs).unwrap()[0]);
    let usage = client.allocator().usage();
    assert_eq!(usage.peak_bytes, executable.temp_bytes() + executable.results()[0].bytes());
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for _ in 0..5 {
                    let queued = executable.launch(&inputs, &RunOptions::default()).unwrap();
                    assert_eq!(numbers(&executable.run(&inputs).unwrap()[0]), expected);
                    assert_eq!(numbers(&queued.results[0]), expected);
                }
            });
        }
    });
    client.devices()[0].synchronize().unwrap();
    assert_eq!(client.allocator().usage().live_bytes, 0);
}

#[test]
fn redzones_name_a_generated_kernel_whose_result_is_too_small() {
    let negate = module(
        "func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
           %y = stablehlo.negate %x : tensor<5xf32>
           return %y : tensor<5xf32>
         }",
    );
    let executable = Client::default().compile(&negate, &Options::default()).unwrap();
    let mut program = executable.program().unwrap().clone();
    program.results[0].shape = vec![4];
    program
        .buffers
        .iter_mut()
        .filter(|it| it.space == Space::Result(0))
        .for_each(|it| it.bytes = 16);
    let runtime = Runtime::new(1, Arc::new(RedzoneAllocator::new(usize::MAX)));
    let spoilt = runtime.load(
        Arc::new(NativeCode::load(program, &Default::default()).unwrap()),
        &Placement::default(),
    );
    let input = runtime.devices()[0].put(vector(&[1.0; 5]));
    let message = spoilt.unwrap().run(&[input], &RunOptions::default()).unwrap_err().to_string();
    assert!(message.starts_with("kernel0 (test.mlir:2:"), "{message}");
    assert!(message.ends_with("wrote out of bounds, past the end of result 0"), "{message}");
}
