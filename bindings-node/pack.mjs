// Packs what build.mjs has built, into the folder that is named. The tarball has one system's addon, so its
// manifest names that system. The checkout's cannot, since an install from git builds for any.

import { execSync } from "node:child_process";
import { copyFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const { platform, arch } = process;

const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
Object.assign(manifest, { os: [platform], cpu: [arch], scripts: undefined, devDependencies: undefined });
if (platform === "linux") {
  manifest.libc = [process.report.getReport().header.glibcVersionRuntime ? "glibc" : "musl"];
}

const stage = mkdtempSync(join(tmpdir(), "trunnion-pack-"));
try {
  const built = ["command.mjs", "index.mjs", "dist", `trunnion.${platform}-${arch}.node`];
  for (const path of ["README.md", "LICENSE", ...built.map((name) => join("bindings-node", name))]) {
    cpSync(join(root, path), join(stage, path), { recursive: true });
  }
  writeFileSync(join(stage, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  const tarball = execSync("npm pack --silent", { cwd: stage, encoding: "utf8" }).trim();
  copyFileSync(join(stage, tarball), join(process.argv[2], tarball));
} finally {
  rmSync(stage, { recursive: true });
}
