// Makes the calls on standard input through the loader that the argument names, and prints the replies.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const ARRAYS = { float32: Float32Array, float64: Float64Array, int32: Int32Array, int64: BigInt64Array, bool: Uint8Array };

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

const decode = ({ dtype, shape, bytes }) =>
  ({ shape, data: new ARRAYS[dtype](Uint8Array.from(Buffer.from(bytes, "base64")).buffer) });

const encode = ({ dtype, shape, data }) => ({ dtype, shape, bytes: Buffer.from(data.buffer).toString("base64") });

const { load } = await import(pathToFileURL(process.argv[2]));
const model = await load();
const replies = JSON.parse(readFileSync(0)).map(({ signature, inputs }) => {
  try {
    return { outputs: mapValues(model.run(mapValues(inputs, decode), signature), encode) };
  } catch (error) {
    return { error: error.message };
  }
});
console.log(JSON.stringify(replies));
