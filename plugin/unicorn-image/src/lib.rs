//! The Unicorn helper executable, as bytes. It is a separate program, under the GPL, version 2.

/// The executable, or nothing on a host that it does not support.
pub static HELPER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/helper"));

/// A name for this build of it.
pub const HASH: &str = env!("HELPER_HASH");
