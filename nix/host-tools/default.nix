# The part of nixpkgs's interface that the flake uses, over the tools in /usr. scripts/check-nix adds three
# things to its copy of this folder: `gimbal`, already built; `crates`, the guests' archives; and `coreutils`,
# the names of that package's commands.
{ system, crossSystem ? null, config ? { }, overlays ? [ ] }:
let
  lib = import ./lib.nix;
  targetPrefix = lib.optionalString (crossSystem != null) "${crossSystem.config}-";
  debianPrefix = builtins.replaceStrings [ "-unknown" ] [ "" ] targetPrefix;

  mkDerivation =
    stdenv: attributes:
    derivation (
      { inherit system; builder = "/bin/bash"; args = [ ./builder.sh ]; }
      // stdenv.variables
      // removeAttrs attributes [ "meta" "passthru" ]
    )
    // attributes.passthru or { }
    // {
      inherit stdenv;
      meta = attributes.meta or { };
      overrideAttrs = change: mkDerivation stdenv (attributes // change attributes);
    };
  runCommand = name: attributes: buildCommand: mkDerivation { variables = { }; } (attributes // { inherit name buildCommand; });

  # A package whose bin/ has `commands` from /usr/bin. With only such packages in PATH, an undeclared tool is missed.
  fromHost = name: commands: runCommand name { } ''
    mkdir -p $out/bin
    for command in ${commands}; do ln -s /usr/bin/"$command" $out/bin/; done
  '';

  # A package whose lib/ has one of Debian's libraries under each of `names`.
  library = name: file: names: runCommand name { } ''
    mkdir -p $out/lib
    for name in ${names}; do ln -s /usr/lib/x86_64-linux-gnu/${file} $out/lib/$name; done
  '';
  blas = name: library name "${name}/libblas.so.3" "libblas.so.3 libcblas.so.3";

  # Like nixpkgs's wrappers, these find their own linker, keep frame pointers, and link with a run path for the fixup to shrink.
  compiler =
    isClang: c: cxx: drivers:
    runCommand "${targetPrefix}cc-wrapper" { passthru = { inherit isClang targetPrefix bintools; }; } ''
      mkdir -p $out/bin $out/nix-support
      echo ' -fno-omit-frame-pointer ' >$out/nix-support/cc-cflags-before
      wrap() {
        printf '#!/bin/sh\nread flags <%s\nPATH=/usr/bin LD_RUN_PATH=/no/such/lib exec %s $flags "$@"\n' \
          $out/nix-support/cc-cflags-before "$2" >$out/bin/${targetPrefix}$1
        chmod +x $out/bin/${targetPrefix}$1
      }
      for name in cc ${builtins.head drivers}; do wrap $name '${c}'; done
      for name in c++ ${builtins.elemAt drivers 1}; do wrap $name '${cxx}'; done
    '';
  bintools = fromHost "binutils" "ar ranlib strip";
  gcc = compiler false "${debianPrefix}gcc" "${debianPrefix}g++" [ "gcc" "g++" ];
  clangTarget = lib.optionalString (crossSystem != null) " --target=${crossSystem.config}";
  clang = compiler true "clang-19${clangTarget}" "clang++-19${clangTarget}" [ "clang" "clang++" ];

  stdenv = {
    cc = gcc;
    mkDerivation = mkDerivation stdenv;
    variables = {
      compiler = gcc;
      CC = "${targetPrefix}gcc";
      CXX = "${targetPrefix}g++";
      STRIP = "${debianPrefix}strip";
    };
  };
in
lib.genAttrs [ "autoconf" "cargo" "clippy" "cmake" "gdb" "git" "hyperfine" "python3" "rustc" "rustfmt" "valgrind" ] (name: fromHost name name)
// {
  inherit lib runCommand stdenv;
  runtimeShell = "/bin/bash";
  coreutils = fromHost "coreutils" "$(< ${./coreutils})";
  diffutils = fromHost "diffutils" "cmp diff";
  gnugrep = fromHost "grep" "grep";
  gnumake = fromHost "make" "make";
  gnused = fromHost "sed" "sed";
  bash = fromHost "bash" "bash sh";
  util-linux = fromHost "util-linux" "setarch";
  jemalloc = library "jemalloc" "libjemalloc.so.2" "libjemalloc.so.2";
  gperftools = library "gperftools" "libtcmalloc_minimal.so.4" "libtcmalloc_minimal.so.4";
  lapack-reference = blas "blas";
  openblas.override = { blas64, singleThreaded }: blas "openblas-serial";
  qemu.override = { userOnly }: fromHost "qemu-user" "qemu-x86_64 qemu-ppc64le qemu-ppc";
  buildPackages.llvmPackages_19 = { inherit clang; };

  mkShell = attributes: runCommand "shell" attributes "touch $out";
  symlinkJoin =
    { name, paths, passthru ? { } }:
    runCommand name { inherit paths passthru; } "mkdir -p $out/bin; for path in $paths; do ln -s $path/bin/* $out/bin/; done";
  writeShellScript = name: text: runCommand name { text = "#!/bin/bash\n${text}"; } ''echo "$text" >$out; chmod +x $out'';

  # Nix checks the archive against the pin, as it would a download.
  fetchCrate =
    { pname, version, sha256, unpack }:
    builtins.path {
      inherit sha256;
      path = ./crates + "/${pname}-${version}.crate";
      recursive = false;
    };
  # These only build Gimbal, whose executable comes ready here.
  pkg-config = runCommand "pkg-config" { } "mkdir $out";
  rustPlatform.bindgenHook = runCommand "bindgen-hook" { } "mkdir $out";
  rustPlatform.buildRustPackage =
    { pname, version, src, meta, ... }:
    runCommand pname { inherit version src meta; } "install -D ${./gimbal} $out/bin/gimbal";
}
