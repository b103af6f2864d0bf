# The few functions of nixpkgs's library that the flake uses.
with builtins;
rec {
  concatStrings = concatStringsSep "";
  escapeShellArg = text: "'${replaceStrings [ "'" ] [ "'\\''" ] text}'";
  genAttrs = names: make: listToAttrs (map (name: { inherit name; value = make name; }) names);
  getLib = package: package;
  hasInfix = part: text: replaceStrings [ part ] [ "" ] text != text;
  hasSuffix = end: text: hasInfix "${end}\n" "${text}\n";
  importTOML = file: fromTOML (readFile file);
  licenses.mit = "MIT";
  licenses.gpl2Only = "GPL-2.0-only";
  makeBinPath = packages: concatStringsSep ":" (map (package: "${package}/bin") packages);
  mapAttrs' = make: set: listToAttrs (mapAttrsToList make set);
  mapAttrsToList = make: set: attrValues (mapAttrs make set);
  optional = wanted: value: if wanted then [ value ] else [ ];
  optionalAttrs = wanted: set: if wanted then set else { };
  optionalString = wanted: text: if wanted then text else "";
  splitString = separator: text: filter isString (split separator text);
  toList = value: if isList value then value else [ value ];
  toUpper =
    let
      letters = splitString " ";
    in
    replaceStrings (letters "a b c d e f g h i j k l m n o p q r s t u v w x y z") (
      letters "A B C D E F G H I J K L M N O P Q R S T U V W X Y Z"
    );
}
