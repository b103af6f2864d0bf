//! Linux programs on Unicorn.

pub mod guard;
