# The executable alone. It carries the runtime, the QEMU plugin, the Unicorn helper and the guests' drivers.
{ pkgs, lib, source, part }:
pkgs.rustPlatform.buildRustPackage {
  pname = "gimbal-unwrapped";
  inherit ((lib.importTOML "${source}/Cargo.toml").workspace.package) version;
  src = part "gimbal-source" (name: !builtins.elem name [ ".github" "README.md" "docs" "reports" ]);
  cargoLock.lockFileContents = builtins.readFile "${source}/Cargo.lock";
  cargoBuildFlags = [ "--package=gimbal" ];
  # Unicorn's crate runs CMake itself.
  nativeBuildInputs = [ pkgs.cmake pkgs.pkg-config pkgs.rustPlatform.bindgenHook ];
  dontUseCmakeConfigure = true;
  # The Rust tests need Debian's tools. The flake's checks test the installed package instead.
  doCheck = false;
  meta = {
    description = "Layout randomization and sound statistics for benchmarks of C and C++ programs";
    # The Unicorn helper is under the GPL.
    license = [ lib.licenses.mit lib.licenses.gpl2Only ];
    mainProgram = "gimbal";
  };
}
