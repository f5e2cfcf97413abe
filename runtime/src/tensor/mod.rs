//! Tensors, owned and borrowed, and what they can do outside a kernel.

mod arithmetic;
mod borrowed;
mod copy;
mod display;
mod owned;
mod reading;
mod views;

pub use arithmetic::Operand;
pub use borrowed::{View, ViewMut};
pub use owned::{DynTensor, Tensor};
