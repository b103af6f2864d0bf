# `nix run` is scripts/demo, and `nix run .#NAME` is `reports/redo NAME`, with nothing but pinned tools in PATH.
{ pkgs, lib, source, aliasingLibraries, part, sources, wrap, writeScripts }:
let
  tree = part "gimbal-experiments" (name: builtins.elem name [ "guest" "reports" "scripts" ]);

  # The scripts write beside themselves, so they run in a copy. It is named after what it depends on: the same
  # command resumes in it, and another version leaves it alone.
  app =
    name: description: gimbal: tools: command:
    let
      path = lib.makeBinPath ([ gimbal gimbal.compilers ] ++ gimbal.utilities ++ tools);
      version = builtins.substring 0 8 (builtins.hashString "sha256" "${tree} ${path}");
      script = writeScripts "gimbal-${name}" { } {
        ${name} = ''
          export PATH=${path} GIMBAL=${gimbal}/bin/gimbal GIMBAL_GUEST_SOURCES=${sources.all}
          copy=$PWD/build/nix/${name}-${version}
          if [[ ! -d $copy ]]; then
            mkdir -p build/nix
            cp -RT --no-preserve=mode ${tree} "$copy.partial"
            mv -T "$copy.partial" "$copy"
          fi
          cd "$copy"
          # Builds link to store paths of this pin, which are not in the key of Gimbal's cache.
          export GIMBAL_CACHE_DIR=$copy/build/cache
          ${command}
        '';
      };
    in
    {
      type = "app";
      program = "${script}/bin/${name}";
      meta = { inherit description; };
    };

  entries = folder: builtins.attrNames (builtins.readDir "${source}/${folder}");
  # An artifact package has the flake without the reports.
  hasReports = builtins.pathExists "${source}/reports";
  # These two reports measure Debian's own utilities and sources.
  isReport = name: !builtins.elem name [ "instruction-set-randomization" "workflow" ] && builtins.pathExists "${source}/reports/${name}/README.md";

  special = {
    false-alarms.tools = [ pkgs.hyperfine ];
    address-aliasing = {
      tools = [ pkgs.util-linux ];
      variables = "ALIASING_LIBRARIES=${aliasingLibraries}";
    };
  };

  # A report gets the slow-to-build tools only if its experiment files name them.
  report =
    name:
    let
      files = builtins.filter (lib.hasSuffix ".toml") (entries "reports/${name}");
      mentions = word: builtins.any (file: lib.hasInfix word (builtins.readFile "${source}/reports/${name}/${file}")) files;
      gimbal = wrap {
        foreign = builtins.filter (target: mentions ''"${target}"'') [ "ppc64le" "ppc" ];
        clang = mentions ''"clang'';
      };
      needs = special.${name} or { };
    in
    app name "Redo reports/${name}" gimbal ([ pkgs.python3 ] ++ needs.tools or [ ]) ''
      ${needs.variables or ""} bash reports/redo "$@" ${name}
      echo "The report is in $copy/reports/${name}" >&2
    '';
in
lib.optionalAttrs hasReports (lib.genAttrs (builtins.filter isReport (entries "reports")) report)
// {
  default = app "demo" "Is Lua faster at -O2 than at -O1?" (wrap { foreign = [ ]; }) [ ] ''exec bash scripts/demo "$@"'';
}
