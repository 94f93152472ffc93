//! Living under `ulimit -v`, and ending with a message when memory runs out all the same.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

/// The compiler recurses over expressions. Only the part of a stack that is used takes memory, but
/// all of it takes address space.
pub fn stack_bytes() -> usize {
    (address_space().unwrap_or(usize::MAX) / 16).clamp(8 << 20, 256 << 20)
}

/// Prepares the process, which must not have started a thread yet.
pub fn prepare() {
    // glibc would set 64 MiB of address space aside for each thread.
    #[cfg(target_env = "gnu")]
    if address_space().is_some() {
        // SAFETY: this takes plain numbers, and no other thread is allocating.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
    let handler: extern "C" fn(libc::c_int) = on_abort;
    // SAFETY: the handler calls only what is safe in a handler.
    unsafe { libc::signal(libc::SIGABRT, handler as libc::sighandler_t) };
}

fn address_space() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a live value of the right type.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

/// Rust, C++ and LLVM all abort when an allocation fails. Any other abort goes on as it would.
extern "C" fn on_abort(_: libc::c_int) {
    const MESSAGE: &str =
        "error: out of memory; lower --memory-limit or --threads, or raise ulimit -v\n";
    let refused = io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    if refused || HAS_FAILED.load(Ordering::Relaxed) {
        // SAFETY: the pointer and the length are those of a constant, and neither call allocates.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
}

/// Whether one of Rust's allocations has failed. A backtrace may hide that from `errno`.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn watch(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        HAS_FAILED.store(true, Ordering::Relaxed);
    }
    memory
}

// SAFETY: every call goes to the system's allocator, whose result is passed on as it is.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller has made the same promises to us.
        watch(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        watch(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `alloc`.
        watch(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as for `alloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}
