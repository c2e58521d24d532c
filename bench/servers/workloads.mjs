// The tool that each `--workload` adds: the arguments of `registerTool`.

import * as z from "../../tests/node_modules/zod/index.js";
import { invoice, schemas } from "./orders.mjs";

const REPORTS = 100;
const takesText = { inputSchema: z.object({ text: z.string() }) };
const person = z.object({ name: z.string() });

function count({ text }, ctx) {
  for (let done = 1; done <= REPORTS; done++) ctx.reportProgress(done, REPORTS);
  return text;
}

async function greet({ text }, ctx) {
  const answer = await ctx.elicit("What is your name?", person);
  return answer.action === "accept" ? `${text} ${answer.content.name}` : text;
}

export const tools = {
  nested: ["invoice", schemas(z), invoice],
  progress: ["count", takesText, count],
  question: ["greet", takesText, greet],
};
