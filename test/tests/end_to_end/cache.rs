//! What the caches keep, and what they tell apart.

use std::path::Path;
use std::sync::{Arc, Mutex};

use runnel::{Client, FloatMode, Module, Options, RuleFile};
use runnel_test::{client, module, numbers, options, vector};

/// A client, and the last line that it logged.
struct Watched(Client, Arc<Mutex<String>>);

impl Watched {
    fn new(folder: Option<&Path>, cache_bytes: usize) -> Self {
        let last = Arc::new(Mutex::new(String::new()));
        let log = last.clone();
        let client = client(|options| {
            (options.verbose, options.cache_bytes) = (true, cache_bytes);
            options.cache_dir = folder.map(Path::to_owned);
            options.log = Arc::new(move |line| *log.lock().unwrap() = line.into());
        });
        Self(client, last)
    }

    /// Where the code of `x * factor` came from.
    fn origin(&self, factor: u8, options: &Options) -> &'static str {
        let executable = self.0.compile(&scaling(factor), options).unwrap();
        let results = executable.run(&[self.0.put(vector(&[2.0]))]).unwrap();
        assert_eq!(numbers(&results[0]), [2.0 * f64::from(factor)]);
        let line = self.1.lock().unwrap();
        ["compiled", "memory", "disk"].into_iter().find(|word| line.contains(word)).unwrap()
    }
}

fn scaling(factor: u8) -> Module {
    module(&format!(
        "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {{
           %k = stablehlo.constant dense<{factor}.0> : tensor<1xf32>
           %y = stablehlo.multiply %x, %k : tensor<1xf32>
           return %y : tensor<1xf32>
         }}"
    ))
}

#[test]
fn the_key_covers_what_changes_the_code_and_nothing_else() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), Options::default());
    let variants = [
        options(|options| options.float = FloatMode::Strict),
        options(|options| options.memory_limit = 1 << 20),
        options(|options| options.target_cpu = Some("x86-64-v3".into())),
        options(|options| options.rules = vec![RuleFile::new("a", "\n")]),
        options(|options| options.rules = vec![RuleFile::new("a", "\n\n")]),
    ];
    for first_time in ["compiled", "disk"] {
        let watched = Watched::new(Some(folder.path()), 1 << 30);
        assert_eq!(
            [3, 5, 3].map(|k| watched.origin(k, &plain)),
            [first_time, first_time, "memory"]
        );
        assert!(variants.iter().all(|variant| watched.origin(3, variant) == first_time));
        assert_eq!(watched.origin(3, &options(|options| options.threads = Some(7))), "memory");
    }
}

#[test]
fn modules_that_are_made_of_one_are_told_apart() {
    let (client, plain) = (Client::default(), Options::default());
    let square = module(
        "func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
           %y = stablehlo.dot %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<f32>
           return %y : tensor<f32>
         }",
    );
    for x in [vector(&[1.0]), vector(&[1.0, 2.0])] {
        let sized = options(|options| options.input_types = Some(vec![x.ty().clone()]));
        let made = [Module::grad, Module::vjp].map(|it| it(&square, &sized, client.extensions()));
        let [grad, vjp] = made.map(|module| client.compile(&module.unwrap(), &plain).unwrap());
        assert_eq!((grad.parameters(), vjp.parameters().len()), (&[x.ty().clone()][..], 2));
    }
}

#[test]
fn both_caches_are_bounded_and_drop_what_was_used_least_recently() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), Options::default());
    let program =
        Client::default().compile(&scaling(3), &plain).unwrap().program().unwrap().clone();
    let in_memory = Watched::new(None, program.objects[0].len() * 5 / 2);
    let origins = [3, 5, 3, 7, 3, 5].map(|factor| in_memory.origin(factor, &plain));
    assert_eq!(origins, ["compiled", "compiled", "memory", "compiled", "memory", "compiled"]);

    let stored = || -> u64 {
        folder
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().metadata().unwrap().len())
            .sum()
    };
    std::fs::write(folder.path().join("not the cache's"), "").unwrap();
    Watched::new(Some(folder.path()), 1 << 30).origin(3, &plain);
    let capacity = stored() * 5 / 2;
    for factor in 4..9 {
        assert_eq!(
            Watched::new(Some(folder.path()), capacity as usize).origin(factor, &plain),
            "compiled"
        );
        assert!(stored() <= capacity);
    }
    assert_eq!(Watched::new(Some(folder.path()), capacity as usize).origin(8, &plain), "disk");
    assert!(folder.path().join("not the cache's").exists());
}

#[test]
fn clients_that_race_on_one_folder_leave_one_whole_entry() {
    let folder = tempfile::tempdir().unwrap();
    let origin = || Watched::new(Some(folder.path()), 1 << 30).origin(3, &Options::default());
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(origin)));
    assert_eq!((folder.path().read_dir().unwrap().count(), origin()), (1, "disk"));
}
