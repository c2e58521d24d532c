// Prints what a package offers, as facts.py reads it: node_surface.mjs [--only NAME]… PACKAGE_FOLDER [PROGRAM.mts…]
// The programs are checked against its types, and each error is printed as a demand. `--only` gives an earlier release's
// exports, so that a type which has gained a name since is still spelt out.

import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import ts from "typescript";

const { values, positionals } = parseArgs({ options: { only: { type: "string", multiple: true } }, allowPositionals: true });
const [folder, ...programs] = positionals;
const require = createRequire(path.join(folder, "package.json"));
const manifest = require("./package.json");
const entry = manifest.exports["."];
const facts = new Set();
const note = (place, fact) => facts.add(`${place} :: ${fact}`);

const modules = { require: require(manifest.name), import: await import(pathToFileURL(path.join(folder, entry.import))) };
for (const [way, exported] of Object.entries(modules)) {
  for (const [name, value] of Object.entries(exported)) if (value !== undefined) note(name, `${typeof value} by ${way}`);
}

const index = path.join(folder, entry.types);
const program = ts.createProgram([index, ...programs], {
  strict: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.Node16,
  lib: ["lib.es2023.d.ts"],
  types: ["node"],
  typeRoots: [path.join(import.meta.dirname, "../node_modules/@types")],
  paths: { [manifest.name]: [index] },
});
const checker = program.getTypeChecker();
const text = (type) => checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation);
const isOwn = (symbol) => symbol?.declarations?.some((node) => node.getSourceFile().fileName.startsWith(path.dirname(index)));
const isOptional = (symbol) => symbol.flags & ts.SymbolFlags.Optional;
const resolved = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(index)));
const wanted = exported.filter(({ name }) => values.only?.includes(name) ?? true);
const names = new Map(wanted.map((symbol) => [resolved(symbol), symbol.name]));
const walked = new Set();

function properties(type) {
  const hidden = ts.ModifierFlags.Private | ts.ModifierFlags.Protected;
  return checker.getPropertiesOfType(type).filter(({ name, declarations = [] }) => {
    const isPrivate = declarations.some((node) => ts.getCombinedModifierFlags(node) & hidden);
    return !isPrivate && !name.startsWith("#") && name !== "prototype";
  });
}

// `isGiven` tells that the user's program makes the value, and does not just receive it.
function walkExport(symbol, isGiven) {
  const name = names.get(symbol);
  const isMade = isGiven && !(symbol.flags & ts.SymbolFlags.Class);
  if (walked.has(`${name} ${isMade}`)) return;
  walked.add(`${name} ${isMade}`);
  if (symbol.flags & ts.SymbolFlags.Value) expand(`typeof ${name}`, checker.getTypeOfSymbol(symbol), false, []);
  if (symbol.flags & ts.SymbolFlags.Type) expand(name, checker.getDeclaredTypeOfSymbol(symbol), isMade, []);
}

const exportOf = (type) => [type.aliasSymbol, type.symbol].find((symbol) => names.has(symbol));

function walk(place, type, isGiven, above) {
  const symbol = exportOf(type);
  if (!symbol) return expand(place, type, isGiven, above);
  note(place, `is ${names.get(symbol)}`);
  walkExport(symbol, isGiven);
}

// Tells the objects of a union apart, in a way that a new optional member does not change.
function label(type) {
  const required = properties(type).filter((each) => !isOptional(each) && isOwn(each));
  const tag = required.find((each) => checker.getTypeOfSymbol(each).isLiteral());
  return tag ? text(checker.getTypeOfSymbol(tag)) : (required[0]?.name ?? "");
}

function expand(place, type, isGiven, above) {
  if (above.includes(type)) return note(place, "recurs");
  const within = [...above, type];
  if (type.isUnion()) {
    for (const part of type.types) {
      // A missing demand already says that a value may be left out.
      if (isGiven && part.flags & ts.TypeFlags.Undefined) continue;
      const isObject = part.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection);
      const tag = isObject && type.types.filter((each) => each.flags & part.flags).length > 1 && label(part);
      walk(tag ? `${place}|${tag}` : place, part, isGiven, within);
    }
  } else if (type.isIntersection()) {
    for (const part of type.types) walk(place, part, isGiven, within);
  } else if (!(type.flags & ts.TypeFlags.Object)) {
    const isAbsence = type.flags & (ts.TypeFlags.Undefined | ts.TypeFlags.Null);
    if (isAbsence && !isGiven) note(place, `needs a check for ${text(type)}`);
    else note(place, `is ${text(type)}${type.isLiteral() && type.symbol ? ` = ${type.value}` : ""}`);
  } else if (isOwn(type.symbol) || type.objectFlags & ts.ObjectFlags.Mapped) {
    expandObject(place, type, isGiven, within);
  } else {
    const name = type.symbol?.name ?? "tuple";
    note(place, `is ${name}`);
    const parts = type.objectFlags & ts.ObjectFlags.Reference ? checker.getTypeArguments(type) : [];
    parts.slice(0, type.target?.typeParameters?.length ?? 0).forEach((part, at) => walk(`${place}<${at}>`, part, isGiven, within));
  }
}

function expandObject(place, type, isGiven, within) {
  note(place, "is an object");
  for (const base of type.isClass() ? type.getBaseTypes() : []) {
    if (exportOf(base) || !isOwn(base.symbol)) note(place, `extends ${base.symbol.name}`);
  }
  for (const member of properties(type).filter((each) => !each.declarations || isOwn(each))) {
    const name = member.name.replace(/^__@(\w+)@\d+$/, "[$1]");
    if (isGiven && !isOptional(member)) note(place, `needs ${name}`);
    walk(`${place}.${name}`, checker.getTypeOfSymbol(member), isGiven, within);
  }
  for (const each of checker.getIndexInfosOfType(type)) walk(`${place}[${text(each.keyType)}]`, each.type, isGiven, within);
  const isPublic = ({ declaration }) => !declaration || !(ts.getCombinedModifierFlags(declaration) & ts.ModifierFlags.Private);
  [...type.getCallSignatures(), ...type.getConstructSignatures().filter(isPublic)].forEach((signature, overload) => {
    const call = `${place}(${overload || ""})`;
    note(call, "can be called");
    signature.parameters.forEach((parameter, at) => {
      const node = parameter.valueDeclaration;
      if (!isGiven && !checker.isOptionalParameter(node) && !node.dotDotDotToken) note(call, `needs #${at}`);
      walk(`${call}#${at}`, checker.getTypeOfSymbol(parameter), !isGiven, within);
    });
    walk(`${call}->`, signature.getReturnType(), isGiven, within);
  });
}

// Values first, since their signatures tell which way each type goes.
for (const symbol of names.keys()) if (symbol.flags & ts.SymbolFlags.Value) walkExport(symbol, false);
for (const [symbol, name] of names) {
  note(name, "exported");
  if (!walked.has(`${name} false`)) walkExport(symbol, true);
}

// A mistake that a later release comes to accept breaks no program.
const UNUSED_EXPECTATION = 2578;
note("programs", "compile");
for (const file of programs.map((name) => program.getSourceFile(name))) {
  for (const { code, start, messageText } of [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]) {
    const where = `${file.fileName}:${file.getLineAndCharacterOfPosition(start).line + 1}`;
    if (code !== UNUSED_EXPECTATION) note("programs", `needs a change at ${where}: ${messageText.messageText ?? messageText}`);
  }
}
console.log([...facts].join("\n"));
