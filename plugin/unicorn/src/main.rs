//! The helper as an executable of its own, for trying it by hand.

fn main() {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    gimbal_unicorn::main()
}
