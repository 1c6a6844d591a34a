// Runs a model that `kiln inspect --extract` wrote.
//
//   import { load } from "./kiln.mjs";
//   const model = await load();
//   const outputs = model.run({ image: { shape: [1, 224, 224, 3], data: pixels } });
//
// A tensor is { shape, data }, where data is a typed array in row-major order. Outputs also have a dtype.

const FORMAT = 1;

// Halves are their bits, and a complex number is two neighbouring reals.
const ARRAYS = {
  float32: Float32Array, float64: Float64Array, float16: Uint16Array, bfloat16: Uint16Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  complex64: Float32Array, complex128: Float64Array, bool: Uint8Array,
};

/** Loads the model in a folder, given as a URL that ends with "/". The default is this file's own. */
export async function load(folder = new URL(".", import.meta.url)) {
  const open = (name) => openStream(new URL(name, folder));
  const read = async (name) => new Response(await open(name));
  const description = await (await read("model.json")).json();
  if (description.format !== FORMAT) {
    throw new Error(`model.json has format ${description.format}, but this loader reads format ${FORMAT}`);
  }
  const modules = await Promise.all(description.modules.map(async (described) => {
    const { instance } = await WebAssembly.instantiate(await (await read(described.file)).arrayBuffer());
    const module = new Module(described, instance.exports);
    await module.readWeights(await open(described.weights));
    return module;
  }));
  const data = description.constants.length > 0 && await (await read("constants.bin")).arrayBuffer();
  const constants = description.constants.map(({ dtype, shape, offset, bytes }) =>
    ({ dtype, shape, data: new ARRAYS[dtype](data.slice(offset, offset + bytes)) }));
  return new Model(description, modules, constants);
}

async function openStream(url) {
  if (url.protocol === "file:") {
    const [{ open }, { Readable }] = await Promise.all([import("node:fs/promises"), import("node:stream")]);
    return Readable.toWeb((await open(url)).createReadStream({ highWaterMark: 1 << 20 }));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: ${response.status} ${response.statusText}`);
  return response.body;
}

const bytesOf = (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

const lengthOf = (dtype, shape) => shape.reduce((size, dim) => size * dim, dtype.startsWith("complex") ? 2 : 1);

const fits = (spec, shape) => spec.shape === null ||
  spec.shape.length === shape.length && spec.shape.every((dim, axis) => dim === -1 || dim === shape[axis]);

const copyOf = ({ dtype, shape, data }) => ({ dtype, shape: [...shape], data: ARRAYS[dtype].from(data) });

/** One WebAssembly module, with its weights in place. */
class Module {
  constructor(described, exports) {
    this.described = described;
    this.exports = exports;
    this.memory = new Uint8Array(exports.memory.buffer);
  }

  async readWeights(stream) {
    const { weights, weights_address: address, weights_bytes: expected } = this.described;
    const reader = stream.getReader();
    let size = 0;
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      if (size + chunk.value.length <= expected) this.memory.set(chunk.value, address + size);
      size += chunk.value.length;
    }
    if (size !== expected) throw new Error(`${weights} has ${size} bytes, not ${expected}`);
  }

  launch(args) {
    this.described.args.forEach((buffer, i) => {
      if (!fits(buffer, args[i].shape)) {
        throw new Error(`${this.described.file} takes shape [${buffer.shape}], not [${args[i].shape}]`);
      }
      this.memory.set(bytesOf(args[i].data).subarray(0, buffer.bytes), buffer.address);
    });
    const status = this.exports.run();
    if (status !== 0) {
      const detail = new DataView(this.memory.buffer).getBigInt64(this.described.detail_address, true);
      throw new Error(this.described.failures[status - 1].replace("{}", detail));
    }
    return this.described.results.map(({ dtype, shape, address, bytes }) => {
      const data = new ARRAYS[dtype](lengthOf(dtype, shape));
      bytesOf(data).set(this.memory.subarray(address, address + bytes));
      return { dtype, shape, data };
    });
  }
}

class Model {
  #modules;
  #constants;
  #variables;

  constructor(description, modules, constants) {
    /** Each signature's key, inputs and outputs, once for each set of shapes that it was compiled for. */
    this.signatures = description.signatures;
    this.#modules = modules;
    this.#constants = constants;
    this.#variables = description.variables.map(({ name, initial }) => ({ name, value: constants[initial] }));
  }

  /** Calls a signature: the only one, else serving_default, unless a key is given. */
  run(inputs, key) {
    const keys = [...new Set(this.signatures.map((set) => set.key))];
    key ??= keys.length === 1 ? keys[0] : "serving_default";
    const sets = this.signatures.filter((set) => set.key === key);
    if (sets.length === 0) throw new Error(`there is no signature "${key}"; the signatures are [${keys}]`);
    const unknown = Object.keys(inputs).find((name) => !sets[0].inputs.some((port) => port.key === name));
    if (unknown !== undefined) throw new Error(`signature "${key}" has no input "${unknown}"`);

    const values = sets[0].inputs.map((port) => this.#input(port, inputs));
    const set = sets.find((set) => set.inputs.every((port, i) => fits(port, values[i].shape)));
    if (set === undefined) {
      const shapes = (tensors) => tensors.map(({ shape }) => `[${shape ?? "..."}]`).join(" ");
      const compiled = sets.map((set) => shapes(set.inputs)).join(" or ");
      throw new Error(`signature "${key}" was compiled for ${compiled}, not ${shapes(values)}`);
    }
    const outputs = this.#execute(set.program, values);
    return Object.fromEntries(set.outputs.map((port, i) => [port.key, copyOf(outputs[i])]));
  }

  #input({ key, dtype, default: otherwise }, inputs) {
    if (!Object.hasOwn(inputs, key)) {
      if (otherwise === undefined) throw new Error(`input "${key}" is missing`);
      return this.#constants[otherwise];
    }
    const { shape, data } = inputs[key];
    if (!Array.isArray(shape) || !(data instanceof ARRAYS[dtype])) {
      throw new Error(`input "${key}" must be { shape: Array, data: ${ARRAYS[dtype].name} }`);
    }
    if (data.length !== lengthOf(dtype, shape)) {
      throw new Error(`input "${key}" has ${data.length} values, but its shape [${shape}] needs ${lengthOf(dtype, shape)}`);
    }
    return { dtype, shape, data };
  }

  // The inputs are the first registers. Variables change only if the call succeeds.
  #execute(program, registers) {
    const variables = [...this.#variables];
    for (const { op, index, args, results } of program) {
      let values = args.map((register) => registers[register]);
      switch (op) {
        case "constant":
          values = [this.#constants[index]];
          break;
        case "launch":
          values = this.#modules[index].launch(values);
          break;
        case "read":
          values = [variables[index].value];
          if (values[0] === undefined) throw new Error(`variable "${variables[index].name}" has no value yet`);
          break;
        case "write":
          variables[index] = { name: variables[index].name, value: copyOf(values[0]) };
          break;
        case "return":
          this.#variables = variables;
          return values;
      }
      results.forEach((register, i) => { registers[register] = values[i]; });
    }
  }
}
