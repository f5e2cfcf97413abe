//! The cases.

mod check;
mod compile;
mod copy;
mod fused;
mod grad;
mod matmul;
pub mod python;
mod random_copy;
mod sources;

use crate::group::Group;

type Cases = fn(&mut Group);

/// The groups that need nothing but Cargo.
pub const RUST: [(&str, Cases); 7] = [
    ("copy", copy::cases),
    ("random-copy", random_copy::cases),
    ("matmul", matmul::cases),
    ("fused", fused::cases),
    ("grad", grad::cases),
    ("compile", compile::cases),
    ("check", check::cases),
];
