// Builds the addon and compiles the TypeScript. CARGO_PROFILE names the cargo profile; the default is
// `release`.

import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));
const root = join(here, "..");

function buildAddon() {
  const profile = process.env.CARGO_PROFILE || "release";
  const command = ["build", "--locked", "--package", "trunnion-node", "--profile", profile];
  const messages = execFileSync("cargo", [...command, "--message-format", "json-render-diagnostics"], {
    cwd: root,
    encoding: "utf8",
    maxBuffer: Infinity,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const artifacts = messages
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const [library] = artifacts.find(({ target }) => target?.name === "trunnion_node").filenames;
  const addon = join(here, `trunnion.${process.platform}-${process.arch}.node`);
  // Writing over a library that a running server has mapped would crash that server.
  const copy = join(here, `${process.pid}.node`);
  copyFileSync(library, copy);
  // Windows can move a loaded library, but neither replace nor delete it.
  if (process.platform === "win32" && existsSync(addon)) {
    renameSync(addon, join(dirname(library), `replaced-${process.pid}.node`));
  }
  renameSync(copy, addon);
}

function compileTypeScript() {
  const changedAt = (path) => statSync(join(here, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const sources = ["tsconfig.json", "lib", ...readdirSync(join(here, "lib")).map((name) => `lib/${name}`)];
  if (sources.every((source) => changedAt(source) < changedAt("dist/index.js"))) return;
  // An install from git has TypeScript at the root, and a checkout has it among the test tools.
  const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc", {
    paths: [root, join(root, "tests")],
  });
  rmSync(join(here, "dist"), { recursive: true, force: true });
  // Checking the types is the linter's job. It needs Node's declarations, which an install does not have.
  execFileSync(process.execPath, [tsc, "--project", here, "--noCheck", "--types", "null"], {
    stdio: ["ignore", 2, 2],
  });
}

buildAddon();
compileTypeScript();
