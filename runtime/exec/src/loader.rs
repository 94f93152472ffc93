//! Loads object files into this process. Nothing else knows which loader does it.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};

use elf_loader::arch::NativeArch;
use elf_loader::image::{LoadedObject, SyntheticModule, SyntheticSymbol};
use elf_loader::input::ElfBinary;
use elf_loader::object::{SectionGroups, SectionLifetime};
use elf_loader::os::ProtFlags;
use elf_loader::{AddressSpaceId, Domain, Loader, Relocator};

use crate::Error;
use crate::program::KernelFunction;

/// Defines C's rounding functions and `fma`, for processors that lack the instructions.
macro_rules! float_functions {
    ($($name:literal $float:ty: $method:ident($($argument:ident),*);)*) => {
        [$({
            extern "C" fn function($($argument: $float),*) -> $float {
                <$float>::$method($($argument),*)
            }
            ($name, function as *const ())
        }),*]
    };
}

/// Everything outside itself that an object may call.
fn host_symbols() -> impl Iterator<Item = (&'static CStr, *const ())> {
    type Copy = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;
    let memory = [
        (c"memcpy", libc::memcpy as Copy as *const ()),
        (c"memmove", libc::memmove as Copy as *const ()),
        (c"memset", libc::memset as *const ()),
    ];
    memory.into_iter().chain(float_functions! {
        c"fma" f64: mul_add(x, y, z);
        c"fmaf" f32: mul_add(x, y, z);
        c"floor" f64: floor(x);
        c"floorf" f32: floor(x);
        c"ceil" f64: ceil(x);
        c"ceilf" f32: ceil(x);
        c"trunc" f64: trunc(x);
        c"truncf" f32: trunc(x);
        c"roundeven" f64: round_ties_even(x);
        c"roundevenf" f32: round_ties_even(x);
    })
}

/// The loader's default groups of sections. Version 0.18.0 defines them inside debug assertions,
/// so an optimised build has none. In a debug build these follow its own, and stay empty.
fn section_groups() -> SectionGroups {
    let [read, write, execute] =
        [ProtFlags::PROT_READ, ProtFlags::PROT_WRITE, ProtFlags::PROT_EXEC];
    let mut groups = SectionGroups::default();
    let kept = [read, read | write, read | execute, read | write | execute];
    for (order, protection) in kept.into_iter().enumerate() {
        groups.define(protection, protection, order, SectionLifetime::Core);
    }
    groups.define(read | write, read | write, usize::MAX, SectionLifetime::Init);
    groups
}

/// Machine code in executable memory, which is unmapped when this is dropped.
pub(crate) struct Object(LoadedObject);

impl Object {
    pub(crate) fn load(bytes: &[u8]) -> Result<Self, Error> {
        let domain = Domain::<NativeArch>::native(AddressSpaceId::PROCESS);
        let symbols =
            host_symbols().map(|(name, address)| SyntheticSymbol::function(name, address));
        let host: SyntheticModule = SyntheticModule::new(&domain, "runnel", symbols);
        let load = || {
            let loader = Loader::new();
            let raw = loader
                .run(domain)
                .with_object_section_groups(section_groups())
                .load_object(ElfBinary::new("kernels.o", bytes))?;
            Relocator::new().run(raw).with_modules([host])?.relocate()
        };
        load().map(Self).map_err(|error| Error::InvalidProgram(format!("cannot load it: {error}")))
    }

    /// The kernel of this name, which may be called while `self` lives.
    pub(crate) fn kernel(&self, symbol: &str) -> Result<KernelFunction, Error> {
        // SAFETY: a program promises that the symbols of its kernels have this type.
        match unsafe { self.0.get::<KernelFunction>(symbol) } {
            Ok(Some(function)) => Ok(*function),
            _ => Err(Error::InvalidProgram(format!("its object has no kernel named {symbol:?}"))),
        }
    }
}
