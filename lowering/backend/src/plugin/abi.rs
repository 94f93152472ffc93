//! The structs of `include/runnel_plugin.h`, which says what each field means.

use std::ffi::{c_char, c_void};

pub const VERSION: u32 = 1;

pub type Text = *const c_char;
pub type Opaque = *mut c_void;

#[repr(C)]
pub struct Tensor {
    pub size: usize,
    pub element: Text,
    pub rank: usize,
    pub shape: *const usize,
    pub count: usize,
    pub bytes: usize,
    pub data: Opaque,
}

/// A count, and the pointer that follows it.
#[repr(C)]
pub struct List<T> {
    pub count: usize,
    pub items: *const T,
}

#[repr(C)]
pub struct Arguments {
    pub size: usize,
    pub operands: List<*const Tensor>,
    pub results: List<*const Tensor>,
    pub config: Text,
    pub config_bytes: usize,
}

pub type CallFunction = unsafe extern "C" fn(Opaque, *const Arguments) -> Text;

#[repr(C)]
pub struct Call {
    pub size: usize,
    pub name: Text,
    pub context: Opaque,
    pub run: Option<CallFunction>,
    pub check: Option<CallFunction>,
    pub shapes: Text,
    pub sliced_along: Text,
    pub cost: f64,
    pub gradient: Text,
}

#[repr(C)]
pub struct Op {
    pub size: usize,
    pub name: Text,
    pub operands: List<usize>,
    pub results: List<usize>,
    pub attributes: Text,
    pub constant: *const Tensor,
    pub regions: List<*const Region>,
}

#[repr(C)]
pub struct Region {
    pub size: usize,
    pub arguments: List<usize>,
    pub ops: List<*const Op>,
    pub returned: List<usize>,
}

#[repr(C)]
pub struct Function {
    pub size: usize,
    pub values: List<*const Tensor>,
    pub body: *const Region,
}

pub type Holds = unsafe extern "C" fn(Opaque, *const Tensor) -> bool;
pub type Supports = unsafe extern "C" fn(Opaque, *const Function) -> bool;
pub type Compile = unsafe extern "C" fn(Opaque, *const Function, *mut Opaque) -> Text;
pub type Run = unsafe extern "C" fn(Opaque, Opaque, *const Opaque, *mut Opaque) -> Text;
pub type Upload = unsafe extern "C" fn(Opaque, *const Tensor, *mut Opaque) -> Text;
pub type Download = unsafe extern "C" fn(Opaque, Opaque, Opaque, usize) -> Text;
pub type Free = unsafe extern "C" fn(Opaque, Opaque);

#[repr(C)]
pub struct Backend {
    pub size: usize,
    pub name: Text,
    pub description: Text,
    pub context: Opaque,
    pub holds: Option<Holds>,
    pub supports: Option<Supports>,
    pub compile: Option<Compile>,
    pub run: Option<Run>,
    pub free_program: Option<Free>,
    pub upload: Option<Upload>,
    pub download: Option<Download>,
    pub free_buffer: Option<Free>,
}

#[repr(C)]
pub struct Plugin {
    pub version: u32,
    pub size: usize,
    pub calls: *const *const Call,
    pub backends: *const *const Backend,
}
