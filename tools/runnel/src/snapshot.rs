//! A whole run in one file: the module, options, inputs and results.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use runnel_exec::{Buffer, Container, Device, Execution, Future, Memory, RunOptions, lock};
use runnel_tensor::{Scalar, Tensor, TensorType};
use serde::{Deserialize, Serialize};

use crate::module::identity;
use crate::source::Source;
use crate::{Client, Error, Log, Module, Options, Result};

const FILE: Container = Container { name: "snapshot", magic: *b"\x89RNLSNAP", version: 1 };

/// A run that can be done again, here or on another machine.
#[derive(Clone, Debug)]
pub struct Snapshot(Recording);

/// The content of a file. A change to it needs a new version of [`FILE`], and a reader of the old.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Recording {
    source_name: String,
    #[serde(with = "serde_bytes")]
    source: Vec<u8>,
    options: String,
    /// The build and the processor that made it.
    identity: String,
    /// The inputs of each process.
    inputs: Vec<Vec<Tensor>>,
    /// The results of all the processes in order, or why there were none.
    results: Result<Vec<Tensor>, String>,
}

/// How a replay agreed with its snapshot.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Agreement {
    /// In every bit.
    Exact,
    /// Within rounding: the largest error, as a fraction of its result's largest magnitude.
    Rounding(f64),
}

impl Snapshot {
    /// Reads the bytes of a file, and refuses one that is damaged or has a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(FILE.decode(bytes)?))
    }

    /// The options that it was compiled with.
    pub fn options(&self) -> Result<Options> {
        Options::from_json(&self.0.options)
    }

    /// Compiles once and runs `repeat` times. It fails with [`Error::Mismatch`] unless the runs
    /// agree with each other in every bit, and with the snapshot.
    ///
    /// The same build, processor and options must give the snapshot's very bits. Any others may
    /// round differently, so floats may then be off by ε^0.6 of their result's largest magnitude,
    /// which is 7e-5 for `f32`. A `tolerance` takes the place of both rules.
    pub fn replay(
        &self,
        client: &Client,
        options: &Options,
        repeat: usize,
        tolerance: Option<f64>,
    ) -> Result<Agreement> {
        let recording = &self.0;
        let module = Module::parse(&recording.source_name, recording.source.clone())?;
        let executable = client.compile(&module, options)?;
        let inputs = executable.devices().iter().zip(&recording.inputs);
        let put = |(device, inputs): (&Device, &Vec<Tensor>)| {
            inputs.iter().map(|input| device.put(input.clone())).collect()
        };
        let inputs: Vec<Vec<Buffer>> = inputs.map(put).collect();
        let run = || -> Result<Vec<Tensor>> {
            let runs = executable.run_grid(&inputs, &RunOptions::default())?;
            runs.iter().flat_map(|run| &run.results).map(|result| Ok(result.to_tensor()?)).collect()
        };
        let results = run()?;
        for number in 2..=repeat {
            compare(&run()?, &results, Some(0.0)).map_err(|difference| {
                Error::Mismatch(format!("run {number} differs from run 1: {difference}"))
            })?;
        }
        let expected = recording.results.as_ref().map_err(|failure| {
            Error::Mismatch(format!("the run succeeds, but the snapshot's failed: {failure}"))
        })?;
        let same_code = recording.identity == identity() && recording.options == options.to_json();
        compare(&results, expected, tolerance.or(same_code.then_some(0.0))).map_err(|difference| {
            Error::Mismatch(format!("the results differ from the snapshot: {difference}"))
        })
    }
}

fn compare(
    found: &[Tensor],
    expected: &[Tensor],
    tolerance: Option<f64>,
) -> Result<Agreement, String> {
    if !found.iter().map(Tensor::ty).eq(expected.iter().map(Tensor::ty)) {
        return Err("they have other types".into());
    }
    if found == expected {
        return Ok(Agreement::Exact);
    }
    let mut worst: f64 = 0.0;
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let format = expected.ty().element.real().float_format();
        let rounding = format
            .map(|format| tolerance.unwrap_or((-0.6 * f64::from(format.mantissa_bits)).exp2()));
        let magnitudes = expected.elements().map(|x| x.to_complex().norm());
        let scale = magnitudes.filter(|x| x.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
        for (position, (got, want)) in found.elements().zip(expected.elements()).enumerate() {
            let error = distance(got, want) / scale;
            if got != want && !rounding.is_some_and(|allowed| allowed > 0.0 && error <= allowed) {
                return Err(format!("element {position} of result {index} is {got}, not {want}"));
            }
            worst = worst.max(error);
        }
    }
    Ok(Agreement::Rounding(worst))
}

/// Zero for two NaNs or two equal infinities, and not finite if only one number is.
fn distance(first: Scalar, second: Scalar) -> f64 {
    let apart = |a: f64, b: f64| if a == b || (a.is_nan() && b.is_nan()) { 0.0 } else { a - b };
    let (first, second) = (first.to_complex(), second.to_complex());
    apart(first.re, second.re).hypot(apart(first.im, second.im))
}

/// Writes a snapshot of each run of one executable.
pub(crate) struct Recorder {
    pub(crate) source: Arc<Source>,
    pub(crate) options: String,
    pub(crate) folder: PathBuf,
    pub(crate) prefix: String,
    pub(crate) log: Log,
    pub(crate) next_run: Mutex<usize>,
}

/// A buffer's content, which a later donation cannot change.
type Held = (TensorType, Future<Memory>);

fn hold(buffers: &[Buffer]) -> Result<Vec<Held>> {
    buffers.iter().map(|buffer| Ok((buffer.ty().clone(), buffer.contents()?))).collect()
}

fn arrived(held: &[Held]) -> Result<Vec<Tensor>, String> {
    let tensors = held.iter().map(|(ty, contents)| {
        let memory = contents.wait().map_err(|error| error.to_string())?;
        Tensor::from_bytes(ty.clone(), memory.bytes()).map_err(|error| error.to_string())
    });
    tensors.collect()
}

impl Recorder {
    /// Launches a run, and queues the writing of its snapshot on `device`.
    pub(crate) fn record(
        self: &Arc<Self>,
        device: &Device,
        arguments: &[impl AsRef<[Buffer]>],
        launch: impl FnOnce() -> Result<Vec<Execution>>,
    ) -> Result<Vec<Execution>> {
        let inputs = arguments.iter().map(|buffers| hold(buffers.as_ref()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let executions = launch()?;
        let results: Vec<_> = executions.iter().flat_map(|run| run.results.clone()).collect();
        let (recorder, results) = (self.clone(), hold(&results)?);
        device.on_host(move || {
            (recorder.log)(&match recorder.write(&inputs, &results) {
                Ok(path) => format!("wrote {}", path.display()),
                Err(reason) => format!("warning: no snapshot of this run: {reason}"),
            });
            Ok(())
        })?;
        Ok(executions)
    }

    fn write(&self, inputs: &[Vec<Held>], results: &[Held]) -> Result<PathBuf, String> {
        let recording = Recording {
            source_name: self.source.name.clone(),
            source: self.source.bytes().into_owned(),
            options: self.options.clone(),
            identity: identity().into(),
            inputs: inputs.iter().map(|held| arrived(held)).collect::<Result<_, _>>()?,
            results: arrived(results),
        };
        let mut run = lock(&self.next_run);
        let path = |run: usize| self.folder.join(format!("{}.run{run:04}.snapshot", self.prefix));
        while path(*run).exists() {
            *run += 1;
        }
        runnel_io::StagedFile::write(&path(*run), &FILE.encode(&recording))
            .map_err(|error| error.to_string())?;
        Ok(path(*run))
    }
}
