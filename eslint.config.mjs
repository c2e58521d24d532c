import { createRequire } from "node:module";

// The lint tools live in tests/, so that installing the package from git does not download them.
const require = createRequire(new URL("tests/", import.meta.url));
const { defineConfig, globalIgnores } = require("eslint/config");
const js = require("@eslint/js");
const globals = require("globals");
const ts = require("typescript-eslint");

export default defineConfig(
  globalIgnores(["**/target/", ".tools/", "**/node_modules/", "dist/", "bindings-node/dist/"]),
  {
    files: ["**/*.{js,mjs,cjs,ts,mts,cts}"],
    extends: [js.configs.recommended],
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
  {
    files: ["**/*.{ts,mts,cts}"],
    extends: [ts.configs.recommended],
    languageOptions: { parserOptions: { tsconfigRootDir: import.meta.dirname } },
  },
);
