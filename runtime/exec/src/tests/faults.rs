//! Futures, donation, and what is left after a failure.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use super::kernels::{Sketch, add, doubled_sums};
use super::{closure, donating, load, pooling, tensor, values, vector};
use crate::program::Step;
use crate::{Allocator, Block, Buffer, Device, Error, Layout, RunOptions, Runtime, Usage, lock};

/// Refuses one allocation.
struct Faulty {
    inner: Arc<dyn Allocator>,
    calls: AtomicUsize,
    failing_call: usize,
}

impl Allocator for Faulty {
    fn allocate(&self, bytes: usize) -> Result<Block, Error> {
        if self.calls.fetch_add(1, Ordering::Relaxed) == self.failing_call {
            return Err(Error::OutOfMemory { bytes });
        }
        self.inner.allocate(bytes)
    }

    fn release(&self, block: Block) {
        self.inner.release(block);
    }

    fn usage(&self) -> Usage {
        self.inner.usage()
    }
}

fn address(buffer: &Buffer) -> usize {
    buffer.contents().unwrap().wait().unwrap().bytes().as_ptr().addr()
}

fn upload(device: &Device, values: &[i64]) -> Buffer {
    device.upload(tensor(values).bytes().to_vec(), vector(values.len()), &Layout::C).unwrap()
}

#[test]
fn a_launch_returns_before_its_work_is_done_and_streams_do_not_block_each_other() {
    let runtime = Runtime::default();
    let (device, gate) = (&runtime.devices()[0], Arc::new(Barrier::new(2)));
    let held = gate.clone();
    let slow = closure(0, 1, 1, move |run| {
        held.wait();
        run.result(0).copy_from_slice(&5i64.to_le_bytes());
        Ok(())
    });
    let options = RunOptions::default();
    let five = load(&runtime, slow, 1).launch(&[], &options).unwrap().results.remove(0);
    let one = upload(device, &[1]);
    let sums = load(&runtime, doubled_sums(1), 1).launch(&[five.clone(), one.clone()], &options);
    assert_eq!(one.download(&Layout::C).unwrap().wait().unwrap()[..], 1i64.to_le_bytes());
    let twelve = sums.unwrap().results[0].download(&Layout::C).unwrap();
    assert!(!five.is_ready() && !twelve.is_ready());
    five.delete();
    gate.wait();
    assert_eq!(twelve.wait().unwrap()[..], 12i64.to_le_bytes());
}

#[test]
fn a_failing_kernel_spoils_what_depends_on_it_and_its_stream_is_replaced() {
    let runtime = Runtime::default();
    let (options, threads) = (RunOptions::default(), Arc::new(Mutex::new(Vec::new())));
    let seen = threads.clone();
    let fragile = closure(1, 1, 1, move |run| {
        lock(&seen).push(thread::current().id());
        match run.parameter(0)?[0] {
            1 => Err(Error::Failed("injected".into())),
            2 => panic!("injected"),
            _ => Ok(()),
        }
    });
    let (fragile, sums) = (load(&runtime, fragile, 1), load(&runtime, doubled_sums(1), 1));
    let input = |value| runtime.devices()[0].put(tensor(&[value]));
    for (mode, message) in [(1, "injected"), (2, "a kernel failed: injected")] {
        fragile.launch(&[input(0)], &options).unwrap();
        let bad = fragile.launch(&[input(mode)], &options).unwrap().results.remove(0);
        let dependent = sums.launch(&[bad, input(1)], &options).unwrap();
        let independent = sums.launch(&[input(1), input(2)], &options).unwrap();
        let error = Error::Failed(message.into());
        assert!(dependent.results.iter().all(|result| result.wait() == Err(error.clone())));
        assert_eq!(dependent.results[0].download(&Layout::C).unwrap().wait(), Err(error));
        assert_eq!(values(&independent.results[0]).unwrap(), [6]);
        independent.done.wait().unwrap();
    }
    let threads = lock(&threads);
    assert!(threads[0] == threads[1] && threads[1] != threads[2] && threads[2] == threads[3]);
    assert_eq!(runtime.allocator().usage().live_bytes, 0);
}

#[test]
fn the_stream_that_replaces_a_failed_one_waits_for_its_queue() {
    let (runtime, gate) = (Runtime::default(), Arc::new(Barrier::new(2)));
    let (options, held) = (RunOptions::default(), gate.clone());
    let failing = closure(0, 0, 1, move |_| {
        held.wait();
        Err(Error::Failed("injected".into()))
    });
    let slow = closure(0, 0, 1, |_| {
        thread::sleep(Duration::from_millis(20));
        Ok(())
    });
    let failing = load(&runtime, failing, 1).launch(&[], &options).unwrap();
    let slow = load(&runtime, slow, 1).launch(&[], &options).unwrap();
    gate.wait();
    failing.done.wait().unwrap_err();
    runtime.devices()[0].synchronize().unwrap();
    assert!(slow.done.is_ready());
}

#[test]
fn a_failure_at_each_allocation_in_turn_loses_and_leaks_nothing() {
    for failing_call in 0.. {
        let faulty = Faulty { inner: pooling(), calls: AtomicUsize::new(0), failing_call };
        let runtime = Runtime::new(1, Arc::new(faulty));
        let (device, executable) = (&runtime.devices()[0], load(&runtime, doubled_sums(2), 2));
        let inputs = [device.put(tensor(&[1, 2])), upload(device, &[3, 4])];
        let first = executable.launch(&inputs, &donating(&[0])).unwrap();
        let second = executable.launch(&first.results, &RunOptions::default()).unwrap();
        let outcome = values(&second.results[0]);
        if first.done.wait().is_err() {
            assert_eq!(values(&inputs[0]).unwrap(), [1, 2], "the donation must come back");
            let again = executable.run(&[inputs[0].clone(), inputs[0].clone()], &donating(&[0]));
            assert_eq!(values(&again.unwrap().results[0]).unwrap(), [4, 8]);
        }
        device.synchronize().unwrap();
        drop((inputs, first, second));
        assert_eq!(runtime.allocator().usage().live_bytes, 0);
        match outcome {
            Err(error) => assert!(matches!(error, Error::OutOfMemory { .. })),
            Ok(found) => {
                // An upload, then the arena and scratch of each run and three results of four.
                assert_eq!((found, failing_call), (vec![48, 72], 8));
                break;
            }
        }
    }
}

#[test]
fn sixteen_threads_share_one_executable() {
    let runtime = Runtime::default();
    let (device, executable) = (&runtime.devices()[0], &load(&runtime, doubled_sums(64), 3));
    let shared = &upload(device, &[1; 64]);
    thread::scope(|scope| {
        for caller in 0..16 {
            scope.spawn(move || {
                for round in 0..50 {
                    let inputs = [upload(device, &[caller * round; 64]), shared.clone()];
                    let run = match round % 2 {
                        0 => executable.run(&inputs, &donating(&[0])),
                        _ => executable.launch(&inputs, &donating(&[0])),
                    };
                    let found = values(&run.unwrap().results[1]).unwrap();
                    assert_eq!(found, [4 * (caller * round + 1); 64]);
                }
            });
        }
    });
    device.synchronize().unwrap();
    assert_eq!(runtime.allocator().usage().live_bytes, shared.ty().bytes());
}

#[test]
fn a_result_reuses_a_donated_input_that_nothing_else_can_read() {
    let runtime = Runtime::default();
    let (device, executable) = (&runtime.devices()[0], load(&runtime, doubled_sums(2), 1));
    let inputs = [device.put(tensor(&[1, 2])), device.put(tensor(&[3, 4]))];
    let (before, reader) = (inputs.each_ref().map(address), inputs[1].contents().unwrap());
    let results = executable.run(&inputs, &donating(&[0, 1])).unwrap().results;
    assert_eq!(values(&results[1]).unwrap(), [16, 24]);
    assert!(address(&results[0]) == before[0] && address(&results[1]) != before[1]);
    assert_eq!(reader.wait().unwrap().bytes(), tensor(&[3, 4]).bytes());
    assert_eq!(values(&inputs[0]), Err(Error::Donated));
    assert_eq!(executable.run(&inputs, &RunOptions::default()).unwrap_err(), Error::Donated);
}

#[test]
fn an_input_that_is_still_needed_is_not_reused_but_one_that_is_updated_in_place_is() {
    let runtime = Runtime::default();
    let mut sketch = Sketch::default();
    let (x, y, result) = (sketch.parameter(1), sketch.parameter(1), sketch.result(1));
    let steps = [Step::Copy { from: y, to: result }, sketch.call(add, &[x, result, result], 1)];
    let executable = load(&runtime, sketch.link(steps).unwrap(), 1);
    let inputs = [[1], [20]].map(|values| runtime.devices()[0].put(tensor(&values)));
    let updated = address(&inputs[1]);
    let result = executable.run(&inputs, &donating(&[0, 1])).unwrap().results.remove(0);
    assert_eq!((values(&result).unwrap(), address(&result)), (vec![21], updated));
}

#[test]
fn a_refused_launch_leaves_its_donations_with_the_caller() {
    let runtime = Runtime::default();
    let (device, executable) = (&runtime.devices()[0], load(&runtime, doubled_sums(1), 1));
    let (good, long) = (device.put(tensor(&[7])), device.put(tensor(&[1, 2])));
    let refusal = |inputs: &[&Buffer], donate: &[usize]| {
        let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
        let error = executable.launch(&inputs, &donating(donate)).unwrap_err();
        assert_eq!(values(&good).unwrap(), [7]);
        error.to_string()
    };
    assert_eq!(refusal(&[&good], &[0]), "the program takes 2 inputs, but was given 1");
    assert_eq!(
        refusal(&[&good, &long], &[0]),
        "input 1 is tensor<2xi64>, but the program takes tensor<1xi64>"
    );
    assert_eq!(refusal(&[&good, &good], &[0, 1]), "the buffer has been donated or deleted");
    assert_eq!(refusal(&[&good, &good], &[0, 2]), "cannot donate input 2: there is no such input");
}
