// Makes Node look like a Mac's.
"use strict";
const fs = require("node:fs");
const os = require("node:os");

Object.defineProperties(process, { platform: { value: "darwin" }, arch: { value: "arm64" } });
Object.assign(os, { type: () => "Darwin", release: () => "24.5.0", machine: () => "arm64", arch: () => "arm64" });
// Its children then start in the same way.
process.execPath = process.execPath.replace(/linux-node$/, "node");

// What is left of /proc is only for the loader and for native programs.
for (const owner of [fs, fs.promises]) {
  for (const name of ["open", "readFile", "readdir", "readlink"].flatMap((call) => [call, `${call}Sync`])) {
    const real = owner[name];
    if (!real) continue;
    const hiding = (path, ...rest) => real(typeof path === "string" ? path.replace(/^\/proc\//, "/no-proc/") : path, ...rest);
    owner[name] = Object.assign(hiding, real);
  }
}
require("node:module").syncBuiltinESMExports();
