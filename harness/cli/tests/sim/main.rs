//! `gimbal sim`, from the outside, on all three targets.

mod bench;
mod escapes;
mod explain;
mod inputs;
mod kernels;
mod profiles;
#[cfg(feature = "unicorn")]
mod unicorn;
