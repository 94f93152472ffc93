//! Random programs, compiled against interpreted.
//!
//! `RUNNEL_FUZZ_SEEDS=FIRST..END` picks the programs; `make fuzz` tries many.

mod bound;
mod contraction;
mod control;
mod elementwise;
mod indexing;
mod movement;
mod program;
mod reduction;

use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use runnel::ir::{Datum, Interpreter};
use runnel::tensor::Tensor;
use runnel::{Client, FloatMode, Module, Options};

use self::program::{Program, Recipe};

const QUICK_SEEDS: Range<u64> = 0..150;

/// The most programs that are tried while one failure is shrunk.
const MOST_SHRINKING_TRIES: usize = 120;

#[test]
fn compiled_programs_agree_with_the_interpreter() {
    let client = runnel_test::guarded_client(1);
    let (mut failures, mut refusals) = (Vec::new(), 0);
    for seed in seeds() {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (recipe, options) = (Recipe::random(&mut rng), random_options(&mut rng));
        match try_program(&client, &recipe.build(), &options) {
            Outcome::Agrees => {}
            Outcome::DoesNotFit => refusals += 1,
            Outcome::Fails(reason) => {
                let (program, reason) = shrink(&client, recipe, reason, &options);
                let Options { float, memory_limit, .. } = options;
                let flags = format!("--float {float} --memory-limit {memory_limit}");
                eprintln!("seed {seed}, {flags}: {reason}\n{}", program.text);
                failures.push(seed);
            }
        }
    }
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    assert!(refusals <= 1 + seeds().count() / 4, "{refusals} programs were refused for memory");
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("RUNNEL_FUZZ_SEEDS") else { return QUICK_SEEDS };
    let ends = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    ends.expect("RUNNEL_FUZZ_SEEDS is FIRST..END")
}

fn random_options(rng: &mut ChaCha8Rng) -> Options {
    use FloatMode::{Fast, Reassociate, Strict};
    let mut options = Options::default();
    options.float = *[Strict, Reassociate, Reassociate, Fast].choose(rng).expect("there are modes");
    options.memory_limit = 1 << if rng.random_bool(0.5) { 30 } else { rng.random_range(13..20) };
    options.threads = Some(rng.random_range(2..6));
    options
}

enum Outcome {
    Agrees,
    DoesNotFit,
    Fails(String),
}

fn try_program(client: &Client, program: &Program, options: &Options) -> Outcome {
    let module = Module::parse("random.mlir", program.text.clone());
    let module = module.unwrap_or_else(|error| panic!("{error}\n{}", program.text));
    let mut alone = options.clone();
    alone.threads = Some(1);
    let runs = [options, &alone].map(|options| run(client, &module, program, options));
    let (results, results_alone) = match runs {
        [Ok(results), Ok(results_alone)] => (results, results_alone),
        [Err(error), Err(_)]
            if error.contains("memory limit") && options.memory_limit < 1 << 30 =>
        {
            return Outcome::DoesNotFit;
        }
        [Err(error), _] | [_, Err(error)] => return Outcome::Fails(error),
    };
    let inputs = program.inputs.iter().cloned().map(Datum::from).collect();
    let exact = Interpreter::new(module.ir()).wide(true).run("main", inputs);
    let exact = exact.unwrap_or_else(|error| panic!("{error}\n{}", program.text));
    for (number, found) in results.iter().enumerate() {
        let expected = exact[number].tensor().expect("results are tensors");
        if let Some(fault) = difference(found, expected, program.tolerances[number]) {
            return Outcome::Fails(format!("result {number} {fault}"));
        }
    }
    match results == results_alone {
        true => Outcome::Agrees,
        false => Outcome::Fails("the bits depend on the number of threads".into()),
    }
}

fn run(
    client: &Client,
    module: &Module,
    program: &Program,
    options: &Options,
) -> Result<Vec<Tensor>, String> {
    let executable = client.compile(module, options).map_err(|error| error.to_string())?;
    if executable.temp_bytes() > options.memory_limit {
        return Err(format!("uses {} bytes, which is too many", executable.temp_bytes()));
    }
    let inputs: Vec<_> = program.inputs.iter().map(|input| client.put(input.clone())).collect();
    let results = executable.run(&inputs).map_err(|error| error.to_string())?;
    results.iter().map(|result| result.to_tensor().map_err(|error| error.to_string())).collect()
}

/// The first element that is further from what is expected than `tolerance`.
fn difference(found: &Tensor, expected: &Tensor, tolerance: f64) -> Option<String> {
    let is_float = found.ty().element.is_float();
    let mut pairs = found.elements().zip(expected.elements()).enumerate();
    let (position, (found, expected)) = pairs.find(|&(_, (found, expected))| {
        let (x, y) = (found.to_f64(), expected.to_f64());
        let close = x == y || (x - y).abs() <= tolerance || (x.is_nan() && y.is_nan());
        if is_float { !close } else { found != expected }
    })?;
    Some(format!("has {found} at {position}, not {expected} within {tolerance:e}"))
}

/// A program that still fails and that no small change makes simpler, and why it fails.
fn shrink(
    client: &Client,
    mut recipe: Recipe,
    mut reason: String,
    options: &Options,
) -> (Program, String) {
    let mut candidates = recipe.simpler().into_iter();
    for _ in 0..MOST_SHRINKING_TRIES {
        let Some(candidate) = candidates.next() else { break };
        if let Outcome::Fails(why) = try_program(client, &candidate.build(), options) {
            candidates = candidate.simpler().into_iter();
            (recipe, reason) = (candidate, why);
        }
    }
    (recipe.build(), reason)
}
