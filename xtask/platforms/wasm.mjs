// Calls each function that a module exports, in a new instance since a panic leaves one unusable.
import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const checks = WebAssembly.Module.exports(module).filter(({ kind }) => kind === "function");
if (checks.length === 0) throw new Error("the module exports no checks");

for (const { name } of checks) {
  let panic;
  const report = (address, length) => {
    panic = new TextDecoder().decode(new Uint8Array(exports.memory.buffer, address, length));
  };
  const { exports } = new WebAssembly.Instance(module, { host: { report } });
  try {
    exports[name]();
    console.log(`check ${name} ... ok`);
  } catch (error) {
    console.log(`check ${name} ... FAILED: ${panic ?? error}`);
    process.exitCode = 1;
  }
}
