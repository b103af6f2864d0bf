# For working on Gimbal: Rust, the compilers for every target, QEMU, and the guests' sources.
{ pkgs, qemu, sources, toolchain }:
let
  compilers = toolchain { clang = true; };
in
pkgs.mkShell {
  packages = [ compilers qemu pkgs.rustPlatform.bindgenHook ] ++ (with pkgs; [ autoconf cargo clippy cmake gdb git hyperfine pkg-config python3 rustc rustfmt valgrind ]);
  hardeningDisable = [ "all" ];
  GIMBAL_GUEST_SOURCES = sources.all;
  # With this, nixpkgs's linker wrapper would refuse the runtime's objects in ~/.cache.
  shellHook = "unset NIX_ENFORCE_PURITY";
}
