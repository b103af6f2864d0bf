//! The QEMU TCG plugin: it tells `gimbal_probe` what a guest executes.

mod ffi;
